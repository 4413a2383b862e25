"""What a clip on S3 costs."""

import functools
import io
import os
import tarfile
import uuid
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from ttsray.audio import containers
from ttsray.audio.decode import AudioRef, decode
from ttsray.core import s3_ranges, storage
from ttsray.core.errors import Rejection

RATE = 24_000


def clip(seconds, format="WAV"):
    """A file, and its samples as libsndfile reads them."""
    noise = np.random.default_rng(seconds).uniform(-0.5, 0.5, seconds * RATE)
    soundfile.write(file := io.BytesIO(), noise, RATE, format=format)
    return file.getvalue(), soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def stored_tar(location, files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for number, data in enumerate(files):
            (info := tarfile.TarInfo(f"{number}.wav")).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    storage.write_bytes(location, buffer.getvalue())
    with tarfile.open(fileobj=io.BytesIO(buffer.getvalue())) as tar:
        return [AudioRef(location, containers.tar_member(info.name, info.offset_data, info.size)) for info in tar]


@pytest.mark.parametrize(("format", "seconds"), [("WAV", 30), ("FLAC", 10), ("FLAC", 30), ("OGG", 50), ("MP3", 20)])
def test_a_whole_clip_takes_one_get(s3_bucket, s3_proxy, format, seconds):
    data, samples = clip(seconds, format)
    storage.write_bytes(location := f"{s3_bucket}/{uuid.uuid4().hex}", data)
    s3_proxy.reset()
    np.testing.assert_allclose(decode(AudioRef(location))[0], samples, atol=1e-6)
    assert s3_proxy.requests == {"GET": 1}


def test_the_members_of_a_tar_share_its_head(s3_bucket, s3_proxy, monkeypatch):
    monkeypatch.setattr(containers, "_TAR_OPEN_S", float("inf"))
    location, (files, waves) = f"{s3_bucket}/{uuid.uuid4().hex}", zip(*map(clip, (3, 4, 5, 6)), strict=True)
    refs = stored_tar(location, files[:3])
    s3_proxy.reset()
    for ref, samples in zip(refs, waves, strict=False):
        np.testing.assert_array_equal(decode(ref)[0], samples)
    assert s3_proxy.requests == {"HEAD": 1, "GET": 3}

    np.testing.assert_array_equal(decode(stored_tar(location, files)[3])[0], waves[3])
    storage.delete(location)
    with pytest.raises(Rejection, match="audio_missing"):
        decode(refs[0])


def test_a_span_of_a_long_recording_is_read_by_ranges(s3_bucket, s3_proxy, monkeypatch):
    data, samples = clip(60)
    storage.write_bytes(location := f"{s3_bucket}/{uuid.uuid4().hex}.wav", data)
    counts, get = [], s3_ranges._get
    monkeypatch.setattr(s3_ranges, "_get", lambda *asked: (counts.append(asked[2]), get(*asked))[1])
    s3_proxy.reset()
    np.testing.assert_array_equal(decode(AudioRef(location, None, 30, 32))[0], samples[30 * RATE : 32 * RATE])
    assert s3_proxy.requests == {"GET": 2}
    assert sum(counts) < len(data) / 10


@pytest.mark.parametrize("answer", [(503, "SlowDown"), (500, "InternalError")])
def test_a_refused_get_is_made_again(s3_bucket, s3_proxy, answer):
    data, samples = clip(1)
    storage.write_bytes(location := f"{s3_bucket}/{uuid.uuid4().hex}", data)
    s3_proxy.answer, s3_proxy.refuses = answer, lambda *_: not s3_proxy.refused.total()
    np.testing.assert_array_equal(decode(AudioRef(location))[0], samples)
    assert s3_proxy.refused == {"GET": 1}


@pytest.fixture
def stored_clip(s3_bucket, s3_proxy, monkeypatch):
    """With a botocore client that no other test has used, or will."""
    data, samples = clip(1)
    storage.write_bytes(location := f"{s3_bucket}/{uuid.uuid4().hex}", data)
    monkeypatch.setattr(s3_ranges, "_RESTS_UNTIL", {})
    monkeypatch.setattr(s3_ranges, "_client", functools.cache(s3_ranges._client.__wrapped__))
    s3_proxy.reset()
    return AudioRef(location), samples


@pytest.mark.parametrize("fault", [FileNotFoundError("a token's file"), RuntimeError("the credentials have expired")])
def test_a_store_that_only_pyarrow_has_credentials_for_is_read(stored_clip, monkeypatch, fault):
    ref, samples = stored_clip
    monkeypatch.setattr("botocore.session.Session.get_credentials", find := Mock(side_effect=fault))
    for _ in range(3):
        np.testing.assert_array_equal(decode(ref)[0], samples)
    assert find.call_count == 1


def test_a_store_that_refuses_botocore_is_not_asked_for_every_clip(stored_clip, s3_proxy):
    ref, samples = stored_clip
    s3_proxy.answer, s3_proxy.refuses = (403, "AccessDenied"), lambda *_: not s3_proxy.refused.total()
    for _ in range(3):
        np.testing.assert_array_equal(decode(ref)[0], samples)
    assert s3_proxy.requests == {"GET": 1 + 3, "HEAD": 3}


def test_a_missing_object_leaves_the_next_at_one_request(stored_clip, s3_proxy):
    ref, _ = stored_clip
    with pytest.raises(Rejection, match="audio_missing"):
        decode(AudioRef(f"{ref.location}.gone"))
    s3_proxy.reset()
    decode(ref)
    assert s3_proxy.requests == {"GET": 1}


def test_a_profile_does_not_send_botocore_elsewhere(stored_clip, tmp_path, monkeypatch):
    """The addresses are only worked out. No request is made."""
    profile = "[default]\nendpoint_url = http://localhost:2\ns3 =\n  addressing_style = virtual\n"
    (tmp_path / "config").write_text(profile)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    client = s3_ranges._client("us-east-1", "http://localhost:1", 0)
    address = client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "key"})
    assert address.startswith("http://localhost:1/bucket/key?")
    assert s3_ranges._client("us-east-1", None, 0) is None


def test_a_client_made_after_pyarrows_bars_the_metadata_address_too(stored_clip, monkeypatch):
    """A local Ray bars it only while it runs. Here the keys are in the environment, so nothing looks further."""
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.delenv("RAY_JOB_ID", raising=False)
    s3_ranges._client("us-east-1", storage.s3_endpoint(), 0)
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
