"""The limit on the local disk, and who may read it."""

import contextlib
import gc
import os
import re
import stat

import pytest

from tests.token_data import write_tokens
from tests.train.loading import take_steps
from tests.train.streaming.data import BY_ID, LIMIT_GB, ROWS, bytes_in, ids_of, streamed
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.train import SpeechLoader
from ttsray.train.streaming import disk


def test_a_limit_that_cannot_hold_a_window_is_refused_with_one_that_can(out, cache):
    with pytest.raises(UsageError, match="cannot hold a window") as refusal:
        streamed(out, cache_gb=1e-6)
    assert bytes_in(cache) == 0
    advised = float(re.search(r"Give cache_gb=(\S+)", str(refusal.value))[1])
    assert sorted(ids_of([SpeechLoader(streamed(out, cache_gb=advised), 150)])) == sorted(BY_ID)


@pytest.mark.parametrize("cache_gb", [0, -1, "50", float("nan"), float("inf")])
def test_a_limit_that_is_no_size_is_refused(out, cache_gb):
    with pytest.raises(UsageError, match="number of gigabytes"):
        streamed(out, cache_gb=cache_gb)


@pytest.mark.parametrize(("letters", "fits"), [(150, True), (3000, False)])
def test_the_limit_holds_where_the_footers_understate_a_window(tmp_path, peak_bytes, letters, fits):
    """Parquet stores a repeated speaker once, and its footer shows only the first and the last in the alphabet."""
    rows = [row | {"speaker": ["a", "z", *["m" * letters] * 13][n % 15]} for n, row in enumerate(ROWS[:300])]
    write_tokens(tmp_path / "out", rows, shard_rows=15)
    with contextlib.nullcontext() if fits else pytest.raises(TtsrayError, match="cannot hold a window"):
        assert len(ids_of([SpeechLoader(streamed(tmp_path / "out"), 150)])) == 300
    assert peak_bytes[0] / 1e9 <= LIMIT_GB


def test_two_jobs_in_different_places_share_the_limit(out, peak_bytes, monkeypatch):
    monkeypatch.setattr(disk, "_RESPECT_NEXT_S", 0.05)
    steps = take_steps([SpeechLoader(streamed(out), 150, seed=seed) for seed in (0, 1)])
    assert sorted(ids_of(steps)) == sorted([*BY_ID] * 2)
    assert peak_bytes[0] / 1e9 <= LIMIT_GB


def test_a_third_job_is_told_that_there_is_no_room(out, monkeypatch):
    monkeypatch.setattr(disk, "_GIVE_UP_S", 0.1)
    with pytest.raises(TtsrayError, match="its own cache_dir"):
        take_steps([SpeechLoader(streamed(out), 150, seed=seed) for seed in range(3)])


def test_what_an_earlier_run_streamed_does_not_add_to_the_limit(out, cache):
    list(SpeechLoader(streamed(out), 150))
    gc.collect()
    list(SpeechLoader(streamed(out, where="gender=male"), 150))
    assert bytes_in(cache) / 1e9 <= LIMIT_GB


@pytest.mark.parametrize("cache_gb", [None, LIMIT_GB])
def test_the_cache_is_its_users_alone(out, tmp_path, cache_gb):
    root = tmp_path / "shared" / "train-1"
    root.mkdir(0o755, parents=True)  # as the last release left it
    list(SpeechLoader(streamed(out, cache_gb=cache_gb, cache_dir=root.parent, prompt="other"), 150))
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [root, *root.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_another_users_folder_is_not_used(out, tmp_path, monkeypatch):
    (tmp_path / "train-1").mkdir()
    user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: user)
    with pytest.raises(TtsrayError, match=f"train-1-{user} belongs to another user"):
        streamed(out, cache_dir=tmp_path)
    assert not any((tmp_path / "train-1").iterdir())
