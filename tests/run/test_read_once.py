"""A first run on S3 fetches each clip once, and ends as a run does that reads all headers first."""

import io
import json
import tarfile
import uuid
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

import ttsray
from tests.in_process import run_in_process, use_tiny_blocks
from tests.projects import Project
from ttsray.core import storage
from ttsray.plan.inventory import Inventory
from ttsray.run import read_once
from ttsray.sources import prefixes
from ttsray.store.dataset import open_dataset


def sound(seconds, format="WAV", rate=16_000, level=0.5):
    noise = np.random.default_rng(round(seconds * rate)).uniform(-level, level, round(seconds * rate))
    soundfile.write(file := io.BytesIO(), noise, rate, format=format)
    return file.getvalue()


class Corpus:
    def __init__(self, folder, bucket, proxy):
        self.folder, self.prefix, self._proxy = folder, f"{bucket}/{uuid.uuid4().hex}", proxy
        self.source, self.rows = f"{self.prefix}/list.jsonl", []
        Project(folder, clips=0).save()  # for its recipe

    def add(self, name, data, **fields):
        if data is not None:
            storage.write_bytes(f"{self.prefix}/audio/{name}", data)
        self.rows.append({"id": name, "path": f"audio/{name}", "text": "a text.", "speaker": "anna"} | fields)

    def prepare(self, out, **options):
        """Leaves the count of requests for audio, by method, in ``requests``."""
        if self.rows:
            storage.write_bytes(self.source, "".join(json.dumps(row) + "\n" for row in self.rows).encode())
        self.requests = Counter()
        self._proxy.refuses = lambda method, path: self.requests.update([method] * ("/audio/" in path))
        return ttsray.prepare(self.source, self.folder / out, self.folder / "recipe.yaml", progress=False, **options)

    def stored(self, out):
        dataset = open_dataset(self.folder / out)
        rejected = pq.read_table(self.folder / out / "rejected.parquet")
        return dataset.read().sort_by("id").to_pylist(), rejected.to_pylist(), dataset.info.counts


@pytest.fixture
def corpus(tmp_path, s3_bucket, s3_proxy, monkeypatch):
    run_in_process(monkeypatch)
    return Corpus(tmp_path, s3_bucket, s3_proxy)


def test_a_clip_takes_one_request_and_none_in_a_rerun(corpus, monkeypatch):
    monkeypatch.setattr(prefixes, "MANY_FILES", 10)
    monkeypatch.setattr(read_once, "_ROWS_PER_HEADER", 10)
    for number in range(20):
        corpus.add(f"{number}.flac", sound(0.3 + number / 100, "FLAC"))
    assert corpus.prepare("out").rows_encoded == 20
    first = corpus.requests
    assert first["GET"] == 20 + 2, "two headers tell the bit rate"
    assert first["HEAD"] <= 8, "a few find the rule for the paths, and vet the listing"
    corpus.prepare("out")
    assert corpus.requests == {"HEAD": first["HEAD"]}


def test_a_member_of_a_tar_takes_one_get(corpus):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for number in range(8):
            for name, data in ((f"{number}.wav", sound(0.3 + number / 100)), (f"{number}.txt", b"a text.")):
                (info := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(info, io.BytesIO(data))
    corpus.source = f"{corpus.prefix}/audio/clips.tar"
    storage.write_bytes(corpus.source, buffer.getvalue())
    corpus.prepare("dry", dry_run=True)
    listing = corpus.requests["GET"] - 8
    assert corpus.prepare("out").rows_encoded == 8
    assert corpus.requests["GET"] == listing + 8 + 1


def test_odd_files_end_as_when_headers_are_read_first(corpus, monkeypatch):
    use_tiny_blocks(monkeypatch, spread=True)
    odd = {
        "short.wav": sound(0.05),
        "long.wav": sound(4),
        "silent.wav": sound(0.6, level=0),
        "cut.wav": sound(0.7)[:9000],
        "joined.wav": sound(0.8) + sound(0.9),  # an earlier release misread it, so its stamp depends on its header
        "dense.mp3": sound(2.5, "MP3"),  # many times as long as its size suggests
        "wide.wav": sound(0.5, rate=48_000),
        "page.wav": b"<html>" * 200,
        "empty.wav": b"",
        "missing.wav": None,
    }
    for number, (name, data) in enumerate(odd.items()):
        corpus.add(f"{number}.wav", sound(0.3 + number / 100))
        corpus.add(name, data, speaker=f"a {name}")  # some are left with no clip, and get no number
    corpus.add("span.wav", sound(1.5), start_s=0.2, end_s=1.0)
    corpus.add("left.wav", sound(1.1), channel=1)
    settings = ["audio.max_duration_s=3", "numbers.kind=ids"]
    ahead = corpus.prepare("ahead", settings=settings), corpus.requests["GET"]
    monkeypatch.setattr(read_once, "guess_cuts", lambda *_: ([], []))
    usual = corpus.prepare("usual", settings=settings), corpus.requests["GET"]

    assert corpus.stored("ahead") == corpus.stored("usual")
    assert ahead[0].rows_encoded == usual[0].rows_encoded == 15
    assert len(usual[0].rejected_by_reason) == 6
    assert ahead[1] != usual[1], "the first run went the other way"


def test_a_run_that_is_cut_off_keeps_its_work_and_ends_as_a_whole_one(corpus, monkeypatch):
    for number in range(8):
        corpus.add(f"{number}.flac", sound(0.3 + number / 10, "FLAC", level=0.5 / 3**number))  # so the guesses are off
    commit = Inventory.commit

    def commit_and_stop(inventory, *arguments):
        commit(inventory, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(Inventory, "commit", commit_and_stop)
        corpus.prepare("out")
    assert corpus.prepare("out").rows_encoded == 7
    corpus.prepare("whole")
    assert corpus.stored("out") == corpus.stored("whole")
    assert [row["duration_s"] for row in corpus.stored("whole")[0]] == [(3 + number) / 10 for number in range(8)]
