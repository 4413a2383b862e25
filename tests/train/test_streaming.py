import contextlib
import gc
import os
import pickle
import re
import stat
import threading
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.datasets import write_dataset
from tests.token_data import token_row, write_tokens
from tests.train.loading import make_loaders, take_steps
from tests.train.test_dataset import plain, replace_shards
from ttsray.core.arrays import to_column
from ttsray.core.columns import Column
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.store.dataset import StoredDataset
from ttsray.train import BucketSampler, MixedDataset, RVCDataset, SpeechDataset, SpeechLoader, packs
from ttsray.train.streaming import disk

ROWS = [token_row(number) | {"speaker": f"speaker{number // 5}", "number": number} for number in range(600)]
BY_ID = {row["id"]: row for row in ROWS}
COLUMNS = ["id", "speaker", "speech_tokens", "prompt_tokens", "speaker_emb"]
LIMIT_GB = 3e-5


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("streamed"), ROWS, shard_rows=15).location


@pytest.fixture
def fetches(monkeypatch):
    """How often each shard was opened, once the dataset is."""
    counts, reading = Counter(), StoredDataset._reading
    monkeypatch.setattr(StoredDataset, "_reading", lambda *args: counts.update([args[1].name]) or reading(*args))
    monkeypatch.setattr(StoredDataset, "schema", lambda self, schema=StoredDataset.schema: uncounted(schema, self))

    def uncounted(schema, dataset):
        result = schema(dataset)
        counts.subtract([dataset.info.shards[0].name])
        return result

    return counts


@pytest.fixture
def peak_bytes(cache, monkeypatch):
    """The cache is measured after every write to it."""
    peak, write = [0], packs._LimitedFile.write

    def measured(file, data):
        count = write(file, data)
        file.flush()
        peak[0] = max(peak[0], bytes_in(cache))
        return count

    monkeypatch.setattr(packs._LimitedFile, "write", measured)
    return peak


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def streamed(out, **options):
    return SpeechDataset(out, **{"columns": COLUMNS, "cache_gb": LIMIT_GB} | options)


def ids_of(steps):
    return [id for step in steps for batch in step for id in batch["id"]]


def drawn(steps):
    return [[(batch["id"], batch.get("prompt_id")) for batch in step] for step in steps]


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
@pytest.mark.parametrize("case", range(12))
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


def write_codes(out, seconds, frames, rate):
    column = Column("speech_codes", "int16", (8, None), frames_per_s=rate, is_length=True)
    codes = [np.random.default_rng(number).integers(0, 2048, (8, n), np.int16) for number, n in enumerate(frames)]
    ids = [f"{number:05}" for number in range(len(frames))]
    table = pa.table({"id": ids, "duration_s": seconds, "speech_codes": to_column(codes, column.type)})
    return write_dataset(out, table, shard_rows=100, columns=[column])


SECONDS = np.random.default_rng(0).integers(5_000, 220_500, 1500) / 22_050


@pytest.mark.parametrize(
    ("frames", "rate", "is_inferred"),
    [
        (np.ceil(np.ceil(SECONDS * 24_000) / 1920), 12.5, True),  # Mimi
        (np.ceil(np.ceil(SECONDS * 16_000) // 160 / 4) + 1, 25, True),  # S3, with its stop token
        ((np.ceil(SECONDS * 16_000) - 400) // 320 + 1, None, True),  # wav2vec 2.0, as the first release declared it
        (np.minimum(np.ceil(SECONDS * 25), 240), 25, False),
        (np.ceil(SECONDS * 25) * (np.arange(1500) != 3), 25, False),
        (np.random.default_rng(0).integers(1, 99, 1500), None, False),
    ],
)
def test_lengths_are_exact_and_are_read_only_if_they_cannot_be_inferred(
    tmp_path, monkeypatch, frames, rate, is_inferred
):
    write_codes(tmp_path / "out", SECONDS, frames.astype(int), rate)
    reads, read_in_parts = [], StoredDataset.read_in_parts
    monkeypatch.setattr(StoredDataset, "read_in_parts", lambda *args: reads.append(args) or read_in_parts(*args))
    assert SpeechDataset(tmp_path / "out", cache_gb=1).lengths.tolist() == frames.tolist()
    assert (not reads) == is_inferred


def test_a_wrongly_inferred_length_never_reaches_a_batch(tmp_path, monkeypatch):
    frames = np.ceil(SECONDS * 25).astype(int)
    frames[[98, 99]] += [3, -3]  # the footer's count is right
    monkeypatch.setattr("ttsray.store.files._ROW_GROUP_BYTES", 80_000)  # only a first row group is sampled
    write_codes(tmp_path / "out", SECONDS, frames, 25)
    with pytest.raises(TtsrayError, match=r"do not all follow.*Open the dataset again"):
        list(SpeechLoader(SpeechDataset(tmp_path / "out", cache_gb=1e-3), 2000))
    data = SpeechDataset(tmp_path / "out", cache_gb=1e-3)
    assert data.lengths.tolist() == frames.tolist()
    assert sum(len(batch["id"]) for batch in SpeechLoader(data, 2000)) == 1500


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
