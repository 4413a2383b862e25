"""The rows and batches of a streamed epoch, with ranks, weights and resuming."""

import pickle
import re
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.datasets import write_dataset
from tests.token_data import write_tokens
from tests.train.loading import make_loaders, take_steps
from tests.train.streaming.data import BY_ID, LIMIT_GB, ROWS, drawn, ids_of, streamed
from tests.train.test_dataset import plain
from ttsray.core.arrays import to_column
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler, MixedDataset, RVCDataset, SpeechLoader


@pytest.mark.filterwarnings("ignore:.*keep their own prompt")
def test_a_streamed_dataset_has_the_items_and_lengths_of_a_cached_one(out):
    options = {"columns": None, "where": "gender=male", "split": "train", "valid_fraction": 0.2, "prompt": "other"}
    data, cached = streamed(out, cache_gb=1e-4, **options), streamed(out, cache_gb=None, **options)
    assert data.lengths.tolist() == cached.lengths.tolist()
    for index in (0, 57, -1):
        assert plain(data[index]) == plain(cached[index]) == plain(pickle.loads(pickle.dumps(data))[index])


def test_ranks_get_every_row_once_and_fetch_each_shard_once_within_the_limit(out, fetches, peak_bytes):
    loaders = [SpeechLoader(streamed(out), 150, num_replicas=3, rank=rank) for rank in range(3)]
    orders = []
    for _ in range(2):
        fetches.clear()
        steps = take_steps(loaders)
        orders.append(ids_of(steps))
        assert sorted(orders[-1]) == sorted(BY_ID)
        assert len(steps) == len(loaders[0])
        assert Counter((+fetches).values()) == {1: 40}
        for batch in (batch for step in steps for batch in step):
            assert batch["speech_tokens"].numel() <= 150
            for id, tokens, mask in zip(batch["id"], batch["speech_tokens"], batch["speech_tokens_mask"], strict=True):
                assert tokens[mask].tolist() == BY_ID[id]["speech_tokens"]
    assert 0.5 * LIMIT_GB < peak_bytes[0] / 1e9 <= LIMIT_GB
    assert set(orders[0][:60]) != set(orders[1][:60])


@pytest.mark.parametrize(
    ("workers", "steps"), [({"num_workers": 2}, None), ({"num_workers": 1, "multiprocessing_context": "spawn"}, 2)]
)
def test_workers_change_nothing(out, workers, steps):
    data = streamed(out, prompt="other", where="number<120", cache_gb=1.9e-5)
    assert not data._rows.shards(0).all_fit
    with_workers, without = (take_steps([SpeechLoader(data, 150, **options)], steps) for options in (workers, {}))
    assert drawn(with_workers) == drawn(without)


@pytest.mark.parametrize("scattered", [False, True])
def test_every_prompt_is_another_clip_of_the_speaker(tmp_path, fetches, scattered):
    rows = [row | {"speaker": f"speaker{n % 75 if scattered else n // 3}"} for n, row in enumerate(ROWS[:150])]
    write_tokens(tmp_path / "out", rows, shard_rows=15)
    loader = SpeechLoader(streamed(tmp_path / "out", prompt="other", cache_gb=1.5e-5), 150)
    fetches.clear()
    speakers = {row["id"]: row["speaker"] for row in rows}
    for batch in loader:
        for id, other, voice in zip(batch["id"], batch["prompt_id"], batch["speaker_emb"], strict=True):
            assert other != id and speakers[other] == speakers[id]
            assert voice.tolist() == BY_ID[other]["speaker_emb"]
    assert (max(fetches.values()) > 1) == scattered


@pytest.mark.filterwarnings("ignore:.*repeats of the shortest")
@pytest.mark.parametrize("case", range(6))
def test_resuming_on_any_ranks_limit_and_cache_gives_each_row_once(out, case):
    rng, state, steps = np.random.default_rng(case), None, []
    for part in range(3):
        limit = {"max_tokens": int(rng.integers(60, 200))} if rng.random() < 0.6 else {"batch_size": int(case % 3 + 1)}
        cache_gb = None if part == 0 and case % 4 == 0 else float(rng.choice([LIMIT_GB, 5e-5, 1]))
        loaders = make_loaders(streamed(out, cache_gb=cache_gb), int(rng.choice([1, 2, 3])), state, seed=case, **limit)
        steps += take_steps(loaders, int(rng.integers(1, 8)) if part < 2 else None)
        state = loaders[0].state_dict()
    counts = Counter(ids_of(steps))
    assert counts.keys() == BY_ID.keys()
    assert counts.total() - 600 < (len(loaders) if limit == {"batch_size": 1} else 1)


def test_a_resumed_stream_is_the_unbroken_one_and_fetches_nothing_that_is_done(out, fetches):
    data = streamed(out, prompt="other")
    whole = drawn(take_steps(make_loaders(data, 2, max_tokens=150)))
    loaders = make_loaders(data, 2, max_tokens=150)
    take_steps(loaders, len(whole) * 3 // 4)
    resumed = make_loaders(data, 2, loaders[0].state_dict(), max_tokens=150)
    fetches.clear()
    assert drawn(take_steps(resumed)) == whole[len(whole) * 3 // 4 :]
    assert len(+fetches) < 20


def test_batches_of_one_row_that_do_not_divide_within_a_window(out):
    loaders = make_loaders(streamed(out), 4, batch_size=1)
    assert sorted(ids_of(take_steps(loaders))) == sorted(BY_ID)


def test_a_samplers_state_goes_on_in_a_stream(out):
    cached = streamed(out, cache_gb=None)
    sampler = BucketSampler(cached.lengths, 150)
    seen = [cached[index]["id"] for batch in list(sampler)[:20] for index in batch]
    rest = ids_of(take_steps(make_loaders(streamed(out), 2, sampler.state_dict(20), max_tokens=150)))
    assert sorted(seen + rest) == sorted(BY_ID)


def test_a_state_that_cannot_be_replayed_is_refused(out):
    loader = SpeechLoader(streamed(out), 150)
    next(iter(loader))
    for options, message in ({"cache_gb": None}, "has cache_gb"), ({"columns": ["id"]}, "other shards or columns"):
        with pytest.raises(UsageError, match=message):
            SpeechLoader(streamed(out, **options), 150).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("small_gb", [None, 1, 1.5e-5])
def test_a_weighted_mix_keeps_its_shares_through_the_epoch(out, small_gb):
    parts = [streamed(out, where="number>=120"), streamed(out, where="number<120", cache_gb=small_gb)]
    loaders = make_loaders(MixedDataset(parts), 2, max_tokens=100, weights=[2, 3])
    epochs = [ids_of(take_steps(loaders)) for _ in range(2)]
    for ids in epochs:
        lengths = np.array([len(BY_ID[id]["speech_tokens"]) for id in ids])
        small = lengths * (np.array(ids) < "clip00120")
        assert small.sum() / lengths.sum() == pytest.approx(0.6, abs=0.005)
        assert small[: len(ids) // 2].sum() / lengths[: len(ids) // 2].sum() == pytest.approx(0.6, abs=0.07)
    counts = Counter(epochs[0] + epochs[1])
    assert np.ptp([counts[row["id"]] for row in ROWS[:120]]) <= 1
    assert np.ptp([counts[row["id"]] for row in ROWS[120:]]) <= 1


def test_a_weighted_stream_resumes_with_the_same_draws_on_other_ranks(out):
    options = {"max_tokens": 100, "groups": np.arange(600) % 7 == 0, "weights": [1, 1]}
    whole = ids_of(take_steps(make_loaders(streamed(out), 2, **options)))
    loaders = make_loaders(streamed(out), 2, **options)
    first = ids_of(take_steps(loaders, 25))
    rest = ids_of(take_steps(make_loaders(streamed(out), 3, loaders[0].state_dict(), **options)))
    assert sorted(first + rest) == sorted(whole)


def test_voice_conversion_data_streams(tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.integers(5, 12, 40)
    table = pa.table(
        {
            "id": [f"{number:02}" for number in range(40)],
            "duration_s": frames / 50,
            "speaker_id": range(40),
            "waveform": to_column([rng.random(800 * count, np.float32) for count in frames], pa.list_(pa.float32())),
            "content": to_column([rng.random((n, 3), np.float32) for n in frames], pa.list_(pa.list_(pa.float32(), 3))),
        }
    )
    write_dataset(tmp_path / "out", table, shard_rows=4, recipe={"audio": {"sample_rate": 40_000}})
    batches = list(SpeechLoader(RVCDataset(tmp_path / "out", cache_gb=5e-4), batch_size=3))
    found = {int(speaker): int(n) for batch in batches for speaker, n in zip(batch[-1], batch[1], strict=True)}
    assert found == dict(enumerate(2 * frames))


def test_windows_that_waste_much_are_named_once_with_the_limit_that_cures_it(out):
    def said_and_waste(cache_gb):
        loader = SpeechLoader(streamed(out, cache_gb=cache_gb), 400)
        with warnings.catch_warnings(record=True, action="always") as said:
            masks = [batch["speech_tokens_mask"] for _ in range(2) for batch in loader]
        real, padded = sum(int(mask.sum()) for mask in masks), sum(mask.numel() for mask in masks)
        return [str(warning.message) for warning in said], 1 - real / padded

    (message,), waste = said_and_waste(LIMIT_GB)
    now, cure_gb, then = map(float, re.search(r"(\d+)% .* cache_gb=(\S+) .* (\d+)%", message).groups())
    assert now / 100 == pytest.approx(waste, abs=0.03)
    assert said_and_waste(cure_gb) == ([], pytest.approx(then / 100, abs=0.03))
