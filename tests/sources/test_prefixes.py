"""Finding audio on S3 by listing, against the answers of one HEAD for each file."""

import uuid
from collections import Counter

import pyarrow as pa
import pyarrow.fs
import pytest

from tests.corpora import located, write
from tests.tiny_tasks import make_tasks
from ttsray.core import storage
from ttsray.sources import SourceOptions, prefixes, read_sources

NAMES = [*(f"c{n}" for n in range(12)), "Other"]


@pytest.fixture(scope="module")
def root(s3_bucket):
    root = f"{s3_bucket}/{uuid.uuid4().hex}"
    for size, name in enumerate([*(f"wavs/{name}" for name in NAMES), "lone/a"], 1):
        storage.write_bytes(f"{root}/{name}.wav", b"x" * size)
    return root


@pytest.fixture
def locate(root, s3_proxy, tmp_path, monkeypatch):
    """Locates rows in many blocks, checks them, and returns the number of HEADs and the prefixes listed."""
    paths = [f"{root}/wavs/{name}.wav" for name in NAMES] + [f"{root}/lone/a.wav"]
    stamps = ["{}:{}".format(*storage.stat(path)) for path in paths]
    written = [path.replace("Other", "other") for path in paths] + [f"{root}/wavs/gone.wav"]
    source = write(tmp_path, {"list.txt": "".join(f"{path}|One.\n" for path in written)})
    tasks = make_tasks("pickled", tmp_path / "scratch")
    corpus = read_sources(source, SourceOptions(), tasks=tasks)
    monkeypatch.setattr(prefixes, "MANY_FILES", 10)

    def locate(change=lambda infos: infos):
        listed, real = Counter(), storage.list_infos
        monkeypatch.setattr(storage, "list_infos", lambda folder: listed.update([folder]) or change(real(folder)))
        s3_proxy.reset()
        rows = pa.concat_tables(located(corpus, tasks))
        assert rows["audio"].to_pylist()[:-1] == paths and rows["file_stamp"].to_pylist() == [*stamps, None]
        assert rows["reason"].to_pylist() == [None] * len(paths) + ["audio_missing"]
        return s3_proxy.requests["HEAD"], listed

    return locate


def later_by(ms):
    return lambda infos: [
        pyarrow.fs.FileInfo(info.path, info.type, size=info.size, mtime_ns=info.mtime_ns + ms * 10**6) for info in infos
    ]


@pytest.mark.parametrize("ms", [0, 700])
def test_a_full_prefix_is_listed_once_and_gives_the_stamps_of_heads(locate, root, ms):
    assert locate(later_by(ms)) == (2, {f"{root}/wavs": 1})  # one HEAD vets the listing, and one finds the lone file


def test_a_listing_with_other_times_is_not_used(locate):
    assert locate(later_by(1000))[0] > len(NAMES)


def test_a_listing_that_fails_costs_no_row(locate):
    faults = [OSError("AWS Error ACCESS_DENIED")]

    def fail_once(infos):
        if faults:
            raise faults.pop()
        return infos

    assert locate(fail_once)[0] > len(NAMES) and not faults


def test_a_prefix_too_large_for_memory_gets_heads(locate, monkeypatch):
    monkeypatch.setattr(prefixes, "MAX_ROWS", 12)
    assert locate()[0] > len(NAMES)


def test_audio_that_no_manifest_names_is_counted_in_every_prefix(s3_bucket):
    folder = f"{s3_bucket}/{uuid.uuid4().hex}"
    storage.write_bytes(f"{folder}/metadata.csv", b"a|One.\n")
    for name in ("wavs/a", "wavs/b", "more/deep/c", ".hidden/d"):
        storage.write_bytes(f"{folder}/{name}.wav", b"x")
    (reading,) = read_sources(folder, SourceOptions()).readings
    example = f"{folder}/more/deep/c.wav"
    assert reading.notes == [f"passed over 2 audio or video files that no manifest names, such as {example}"]
