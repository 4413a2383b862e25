import gc
import itertools
import random
import types
import uuid

import pyarrow as pa
import pyarrow.fs
import pytest

from ttsray import UsageError
from ttsray.core import storage
from ttsray.sources.finding.walk import entries
from ttsray.store import files

DATA = random.Random(0).randbytes(5000)


@pytest.fixture
def folder(s3_bucket):
    return f"{s3_bucket}/{uuid.uuid4().hex}"


@pytest.fixture
def pauses(monkeypatch):
    """Each pause that was asked for. They move a clock of their own, and pyarrow does not retry."""
    asked, strategy = [], pyarrow.fs.AwsDefaultS3RetryStrategy(max_attempts=0)
    monkeypatch.setattr(storage, "time", types.SimpleNamespace(sleep=asked.append, monotonic=lambda: sum(asked)))
    monkeypatch.setattr(pyarrow.fs, "AwsDefaultS3RetryStrategy", lambda max_attempts: strategy)
    storage._s3.cache_clear()
    yield asked
    storage._s3.cache_clear()


def use_every_call(folder):
    table = pa.table({"n": range(3000)})
    storage.write_bytes(f"{folder}/a", DATA)
    storage.write_bytes(f"{folder}/deep/t", files.parquet_bytes(table))
    assert storage.stat(f"{folder}/a").size == len(DATA) and storage.stat(f"{folder}/b") is None
    storage.move(f"{folder}/a", f"{folder}/b")
    assert storage.is_folder(f"{folder}/deep") and sorted(storage.list_names(folder)) == ["b", "deep"]
    assert entries(folder) == (["deep"], ["b"])
    assert storage.read_bytes(f"{folder}/b") == DATA
    with storage.open_file(f"{folder}/b") as file:
        assert [file.read(2), file.read_at(900, 4500), file.read(3)] == [DATA[:2], DATA[4500:], DATA[2:5]]
        assert (file.seek(-10, 2), file.read(), file.read(1), file.size()) == (4990, DATA[-10:], b"", 5000)
    assert files.read_table(f"{folder}/deep/t") == table
    storage.delete(f"{folder}/b")
    storage.delete(f"{folder}/b")
    storage.delete_folder(f"{folder}/deep")
    storage.delete_folder(f"{folder}/deep")
    assert list(storage.list_names(folder)) == []
    for read in (storage.read_bytes, storage.open_file):
        with pytest.raises(FileNotFoundError):
            read(f"{folder}/b")


def test_every_call_outlasts_throttling(s3_proxy, folder):
    s3_proxy.throttle()
    use_every_call(folder)
    assert set(s3_proxy.refused) >= {"HEAD", "GET", "PUT"}


@pytest.mark.parametrize("answer", [(503, "SlowDown"), (500, "InternalError"), (502, "Odd"), (429, "TooManyRequests")])
def test_and_does_so_without_pyarrows_retries(s3_proxy, folder, pauses, monkeypatch, answer):
    monkeypatch.setenv("TTSRAY_S3_RETRY_S", "1000")
    s3_proxy.answer = answer
    s3_proxy.throttle(seed=answer[0])
    use_every_call(folder)
    assert len(pauses) > 10


def test_pauses_grow_at_random_for_a_minute_which_calls_share(s3_proxy, folder, pauses):
    s3_proxy.throttle(1)
    with pytest.raises(OSError, match=r"kept failing for 60 s .*503"):
        storage.stat(f"{folder}/a")
    assert sum(pauses) == pytest.approx(60) and len(set(pauses)) == len(pauses)
    assert pauses[0] <= 0.2 and 1 < max(pauses) <= 10
    count = len(pauses)
    with pytest.raises(OSError, match="kept failing"):
        storage.read_bytes(f"{folder}/b")
    assert len(pauses) == count
    for ends_the_outage in (lambda: pauses.append(3600), lambda: storage.write_bytes(f"{folder}/c", b"")):
        s3_proxy.refuses = lambda method, path: method == "HEAD"
        ends_the_outage()
        before = sum(pauses)
        with pytest.raises(OSError, match="kept failing"):
            storage.stat(f"{folder}/a")
        assert sum(pauses) - before == pytest.approx(60)


def test_the_time_can_be_set_and_a_refusal_is_final(s3_proxy, folder, pauses, monkeypatch):
    s3_proxy.throttle(1)
    monkeypatch.setenv("TTSRAY_S3_RETRY_S", "soon")
    with pytest.raises(UsageError, match="TTSRAY_S3_RETRY_S"):
        storage.stat(f"{folder}/a")
    monkeypatch.setenv("TTSRAY_S3_RETRY_S", "5")
    with pytest.raises(OSError, match="for 5 s"):
        storage.stat(f"{folder}/a")
    s3_proxy.answer = 403, "AccessDenied"
    with pytest.raises(OSError, match=r"^When uploading.*ACCESS_DENIED"):
        storage.write_bytes(f"{folder}/a", DATA)
    assert s3_proxy.requests["PUT"] == 1


@pytest.mark.parametrize("failing", range(3))
def test_a_move_may_fail_at_any_of_its_requests(s3_proxy, folder, pauses, failing):
    storage.write_bytes(f"{folder}/a", DATA)
    storage.write_bytes(f"{folder}/b", b"old")
    count = itertools.count()
    s3_proxy.refuses = lambda *_: next(count) == failing
    storage.move(f"{folder}/a", f"{folder}/b")
    assert len(pauses) == 1 and list(storage.list_names(folder)) == ["b"]
    assert storage.read_bytes(f"{folder}/b") == DATA
    with pytest.raises(FileNotFoundError):
        storage.move(f"{folder}/a", f"{folder}/b")


@pytest.mark.parametrize("refused", ["POST", "PUT"])
def test_a_large_write_is_whole_or_not_at_all(s3_proxy, folder, pauses, monkeypatch, refused):
    large = DATA * 2300
    storage.write_bytes(f"{folder}/a", b"old")
    monkeypatch.setenv("TTSRAY_S3_RETRY_S", "0")
    s3_proxy.refuses = lambda method, path: method == refused
    with pytest.raises(OSError, match="kept failing"):
        storage.write_bytes(f"{folder}/a", large)
    s3_proxy.reset()
    assert storage.read_bytes(f"{folder}/a") == b"old"
    storage.write_bytes(f"{folder}/a", large)
    assert storage.read_bytes(f"{folder}/a") == large


def test_a_delete_asks_no_more_than_pyarrow_does(s3_proxy, folder):
    fs, path = storage.filesystem(folder)
    counts = []
    for delete, delete_folder, place in (
        (storage.delete, storage.delete_folder, folder),
        (fs.delete_file, fs.delete_dir, path),
    ):
        storage.write_bytes(f"{folder}/a", DATA)
        s3_proxy.reset()
        delete(f"{place}/a")
        delete_folder(place)
        counts.append(s3_proxy.requests)
        s3_proxy.reset()
    assert counts[0] == counts[1]


def test_python_ends_only_once_arrow_has_let_go_of_what_it_read(folder, monkeypatch):
    monkeypatch.setattr(storage, "_LENT", type(storage._LENT)())  # earlier tests may still hold buffers
    storage.write_bytes(f"{folder}/a", DATA)
    with storage.open_file(f"{folder}/a") as file:
        held = [file.read_buffer(10), file.read_buffer(10)]
    monkeypatch.setattr(storage, "time", types.SimpleNamespace(sleep=lambda _: held.pop(), monotonic=lambda: 0))
    gc.collect()
    storage._await_lent_buffers()
    assert not held


def test_each_bucket_is_reached_in_its_own_region(monkeypatch):
    def resolve(bucket):
        if bucket != "irish":
            raise OSError("no route")
        return "eu-west-1"

    def region(bucket, named, endpoint=""):
        monkeypatch.setenv("AWS_REGION", named)
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        return storage._s3.__wrapped__(bucket)["region"]

    monkeypatch.setattr(pyarrow.fs, "resolve_s3_region", resolve)
    monkeypatch.setattr(pyarrow.fs, "S3FileSystem", dict)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert [region("irish", named) for named in ("", "us-west-2", "cn-north-1")] == ["eu-west-1"] * 2 + ["cn-north-1"]
    assert region("unknown", "us-west-2") == region("irish", "us-west-2", "http://127.0.0.1") == "us-west-2"
    with pytest.raises(OSError, match="no route"):
        region("unknown", "")
