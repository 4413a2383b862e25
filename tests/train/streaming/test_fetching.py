"""What is fetched, when, and what happens to a fetch that is cut short."""

import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest

from tests.manual import ROOT
from tests.token_data import write_tokens
from tests.train.loading import Numbers
from tests.train.streaming.data import BY_ID, COLUMNS, ROWS, SECONDS, drawn, ids_of, streamed, write_codes
from tests.train.test_dataset import replace_shards
from ttsray.core.errors import TtsrayError
from ttsray.store.dataset import StoredDataset
from ttsray.train import SpeechDataset, SpeechLoader, packs
from ttsray.train.cache_folder import locked


def test_the_first_batch_waits_for_one_window_and_the_next_is_fetched_ahead(out, fetches, cache):
    batches = iter(SpeechLoader(streamed(out), 50))
    fetches.clear()
    next(batches)
    first_window = len(+fetches)
    next(batches)
    for thread in threading.enumerate():
        if thread.name == "ttsray-fetch":
            thread.join()
    assert 0 < first_window < len(+fetches) <= 12
    assert len(list(cache.rglob("*.arrow"))) == 2


def test_a_dataset_that_fits_is_fetched_once_and_batched_like_a_cached_one(out, fetches):
    loader, cached = SpeechLoader(streamed(out, cache_gb=1), 150), SpeechLoader(streamed(out, cache_gb=None), 150)
    fetches.clear()
    assert [drawn([loader]) for _ in range(3)] == [drawn([cached]) for _ in range(3)]
    assert set((+fetches).values()) == {1}


def test_a_selection_fetches_only_its_shards_and_keeps_only_its_rows(out, fetches, cache):
    loader = SpeechLoader(streamed(out, where=["number<150", "gender=male"]), 150)
    fetches.clear()
    assert sorted(ids_of([loader])) == [row["id"] for row in ROWS[:150:2]]
    assert len(+fetches) == 10
    assert sum(len(packs.map_table(path)) for path in cache.rglob("*.arrow")) == 75


def test_from_an_object_store_little_is_fetched_before_the_first_batch(s3_bucket, s3_proxy):
    dataset = write_codes(f"{s3_bucket}/streamed", SECONDS, np.ceil(SECONDS * 12.5).astype(int), 12.5)
    data = SpeechDataset(dataset.location, cache_gb=6e-4)
    batches = iter(SpeechLoader(data, 2000, num_workers=1))
    paths = Counter()
    s3_proxy.refuses = lambda method, path: paths.update([path] if method == "GET" else [])
    ids = next(batches)["id"]
    assert len(paths) <= 4
    ids += [id for batch in batches for id in batch["id"]]
    assert sorted(ids) == [f"{number:05}" for number in range(1500)]
    assert Counter(paths.values()) == {1: 15}


def test_a_shard_that_an_update_removed_is_reported_and_the_state_is_kept(tmp_path):
    removed = write_tokens(tmp_path / "out", ROWS, shard_rows=15).info.shards
    loader = SpeechLoader(streamed(tmp_path / "out"), 150)
    batches = iter(loader)
    count = len([next(batches)])
    replace_shards(tmp_path / "out", range(40), ROWS)
    for shard in removed:
        (tmp_path / "out" / shard.name).unlink()
    with pytest.raises(TtsrayError, match=r"An update of .* has removed a shard"):
        for _ in batches:
            count += 1
    assert loader.state_dict()["done"][0]["steps"] == count


def test_leaving_a_pass_does_not_wait_for_another_ranks_fetch(out, cache):
    batches = iter(SpeechLoader(streamed(out), 50))
    next(batches)
    (lock,) = cache.glob("**/streams/*/lock")
    with locked(lock):
        next(batches)
        leaving = threading.Thread(target=batches.close)
        leaving.start()
        leaving.join(20)
        assert not leaving.is_alive()


def test_a_forgotten_pass_can_be_collected_in_a_thread_of_its_own_fetch(out, monkeypatch):
    batches = iter(SpeechLoader(streamed(out), 50))
    next(batches)
    is_forgotten, is_closed, only_once = threading.Event(), threading.Event(), threading.Lock()
    reading = StoredDataset._reading

    def collect_and_read(*arguments):
        if only_once.acquire(blocking=False):
            is_forgotten.wait()
            batches.close()
            is_closed.set()
        return reading(*arguments)

    monkeypatch.setattr(StoredDataset, "_reading", collect_and_read)
    next(batches)
    is_forgotten.set()
    assert is_closed.wait(20)
    assert sorted(ids_of([SpeechLoader(streamed(out), 50)])) == sorted(BY_ID)


def test_a_worker_is_not_forked_with_the_locks_that_a_fetch_holds(out, monkeypatch):
    """The lock stands for those of the S3 client, on which such a worker would wait for ever."""
    batches = iter(SpeechLoader(streamed(out), 50))
    next(batches)
    client_lock, is_fetching, reading = threading.Lock(), threading.Event(), StoredDataset._reading

    def read_slowly(*arguments):
        with client_lock:
            is_fetching.set()
            time.sleep(0.2)
        return reading(*arguments)

    monkeypatch.setattr(StoredDataset, "_reading", read_slowly)
    next(batches)
    is_fetching.wait()
    validation = SpeechLoader(Numbers([1]), 50, num_workers=1, collate_fn=lambda _: client_lock.locked())
    assert list(validation) == [False]


ENDS_IN_MID_FETCH = """
import os, sys, threading, time
from ttsray.store.dataset import StoredDataset
from ttsray.train import SpeechDataset, SpeechLoader

batches = iter(SpeechLoader(SpeechDataset(sys.argv[1], columns=sys.argv[2:], cache_gb=6e-5), 50))
next(batches)
is_fetching, reading = threading.Event(), StoredDataset._reading
StoredDataset._reading = lambda *arguments: is_fetching.set() or time.sleep(0.5) or reading(*arguments)
next(batches)
is_fetching.wait()
"""


@pytest.mark.parametrize(("end", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", -9)])
def test_a_process_that_ends_in_mid_fetch_is_quiet_and_leaves_a_usable_cache(out, cache, end, status):
    command = [sys.executable, "-c", ENDS_IN_MID_FETCH + end, out, *COLUMNS]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (status, "")
    assert sorted(ids_of([SpeechLoader(streamed(out, cache_gb=6e-5), 50)])) == sorted(BY_ID)
    assert list(cache.rglob("*.partial")) == []
