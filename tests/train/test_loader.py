import copy
import json
import multiprocessing
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from tests.sampling import libritts_like
from tests.token_data import token_row, write_tokens
from tests.train.loading import Numbers, make_loaders, take_steps
from tests.train.test_sampler import STORED_LENGTHS, STORED_STATE, STORED_STEPS
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler, MixedDataset, SpeechDataset, SpeechLoader

DATA = Numbers(libritts_like(300))


@pytest.fixture
def data(tmp_path):
    write_tokens(tmp_path / "out", [token_row(number) for number in range(40)])
    return SpeechDataset(tmp_path / "out", prompt="other", cache_dir=tmp_path)


def items_of(steps):
    return sorted(item for step in steps for batch in step for item in batch)


def drawn(batches):
    return [(batch["id"], batch["prompt_id"]) for batch in batches]


@pytest.mark.parametrize("case", range(25))
def test_every_epoch_has_each_item_once_in_as_many_steps_as_the_length_said(case):
    rng = np.random.default_rng(case)
    lengths, ranks = libritts_like(int(rng.integers(40, 400)), case), int(rng.integers(1, 5))
    budget = int(lengths.max() * rng.uniform(1, 4))
    loaders = make_loaders(Numbers(lengths), ranks, max_tokens=budget, seed=case)
    steps_per_epoch = len(loaders[0])
    for epoch in range(12):
        assert loaders[0].epoch == epoch
        steps = take_steps(loaders)
        assert len(steps) == steps_per_epoch == len(loaders[-1])
        assert items_of(steps) == list(range(len(lengths)))
        assert all(0 < len(batch) * lengths[batch].max() <= budget for step in steps for batch in step)


def test_an_epoch_longer_than_all_the_trials_is_shuffled_again(monkeypatch):
    monkeypatch.setattr("ttsray.train.planner._MOST_TRIALS", 1)
    lengths = libritts_like(3000)
    sampler, loader = BucketSampler(lengths, 3300), SpeechLoader(Numbers(lengths), 3300)
    longer = [epoch for epoch in range(20) if sampler.set_epoch(epoch) or len(sampler) > len(loader)]
    assert longer
    epochs = [loader.set_epoch(epoch) or list(loader) for epoch in [0, *longer]]
    assert {len(batches) for batches in epochs} == {len(loader)}
    assert all(items_of([batches]) == list(range(3000)) for batches in epochs)
    assert len({str(batches) for batches in epochs}) == len(epochs)


def test_a_fixed_batch_size_gives_the_samplers_batches():
    assert list(SpeechLoader(DATA, batch_size=8, seed=3)) == list(BucketSampler(DATA.lengths, batch_size=8, seed=3))


@pytest.mark.filterwarnings("ignore:.*repeats of the shortest")
@pytest.mark.parametrize("limit", [{"max_tokens": 5000}, {"batch_size": 4}, {"batch_size": 1}])
def test_weighted_epochs_are_equally_long_and_keep_their_shares(limit):
    groups = (np.arange(300) < 60).astype(int)
    loaders = make_loaders(DATA, 2, groups=groups, weights=[1, 1], **limit)
    epochs = [take_steps(loaders) for _ in range(20)]
    assert {len(steps) for steps in epochs} == {len(loaders[0])}
    items = [item for steps in epochs for item in items_of(steps)]
    shares = np.bincount(groups[items], DATA.lengths[items])
    assert shares[0] / shares.sum() == pytest.approx(0.5, abs=0.01)


def test_a_mix_brings_its_groups(tmp_path):
    write_tokens(tmp_path / "out", [token_row(number) for number in range(40)])
    mix = MixedDataset([SpeechDataset(tmp_path / "out", where=f"gender={gender}") for gender in ("male", "female")])
    batches = SpeechLoader(mix, 100, weights=[1, 0])
    assert Counter(gender for batch in batches for gender in batch["gender"]) == {"male": 20}


@pytest.mark.parametrize(
    "workers",
    [
        {},
        {"num_workers": 2, "prefetch_factor": 3},
        {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
def test_the_state_counts_what_was_handed_over(data, workers):
    plain, loader = SpeechLoader(data, 100), SpeechLoader(data, 100, **workers)
    expected = [drawn(plain) for _ in range(2)]
    assert drawn(loader) == expected[0]
    for count, _ in enumerate(loader, start=1):
        resumed = SpeechLoader(data, 100)
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert (resumed.epoch, len(resumed)) == (1, len(expected[1]))
        assert drawn(resumed) == expected[1][count:]
        assert resumed.epoch == 2


@pytest.mark.parametrize("case", range(15))
def test_any_changes_of_ranks_and_limit_give_each_item_once(case):
    rng, state, steps = np.random.default_rng(case), None, []
    for stops in (True, True, False):
        limit = {"max_tokens": int(rng.integers(3300, 9000))} if rng.random() < 0.7 else {"batch_size": 3}
        loaders = make_loaders(DATA, int(rng.integers(1, 5)), state, seed=case, **limit)
        steps += take_steps(loaders, int(rng.integers(1, 3)) if stops else None)
        state = loaders[0].state_dict()
        assert state == loaders[-1].state_dict()
    assert items_of(steps) == list(range(300))


def test_a_samplers_stored_state_goes_on_with_the_samplers_batches():
    loaders = make_loaders(Numbers(STORED_LENGTHS), 2, STORED_STATE, max_tokens=500)
    assert take_steps(loaders, 2) == STORED_STEPS[:2]
    again = make_loaders(Numbers(STORED_LENGTHS), 2, loaders[0].state_dict(), max_tokens=500)
    assert take_steps(again) == STORED_STEPS[2:]
    assert len(take_steps(again)) == len(again[0])


def test_a_weighted_state_of_the_second_release_resumes():
    """Made by release bed3f8d. If this fails, add a state version; do not change these values."""
    state = {
        "version": 1,
        "items": 41,
        "lengths_hash": "d3e94bb8af1612cca6fdb919d06843b6+ccfe298df64958cd0b18abe21190282a",
        "seed": 5,
        "shuffle": True,
        "epoch": 2,
        "done": [{"ranks": 3, "max_tokens": 900, "batch_size": None, "steps": 1}],
    }
    steps = [
        ([25, 30, 30, 21, 12], [22, 27, 24, 18, 12]),
        ([38, 34, 28], [32, 20, 28]),
        ([8, 35, 2], [2, 38, 32]),
        ([9, 33, 0, 0], [3, 6, 36]),
    ]
    options = {"max_tokens": 900, "groups": [number % 2 for number in range(41)], "weights": [3, 1]}
    assert take_steps(make_loaders(Numbers(STORED_LENGTHS), 2, state, **options)) == steps


def test_a_loop_that_counts_its_steps_also_reaches_the_next_epoch():
    loader, plain = SpeechLoader(DATA, 5000), SpeechLoader(DATA, 5000)
    for _ in range(3):
        batches = iter(loader)
        assert [next(batches) for _ in range(len(loader))] == list(plain)


def test_naming_the_epoch_keeps_a_loaded_position_and_repeats_a_finished_one():
    loader = SpeechLoader(DATA, 5000)
    loader.set_epoch(5)
    whole = list(loader)
    loader.set_epoch(5)
    take_steps([loader], 4)
    (resumed,) = make_loaders(DATA, 1, loader.state_dict(), max_tokens=5000)
    resumed.set_epoch(5)
    assert list(resumed) == whole[4:]


def test_a_look_at_the_first_batch_loses_no_row_and_moves_no_checkpoint():
    loader, plain = SpeechLoader(DATA, 5000), list(SpeechLoader(DATA, 5000))
    assert next(iter(loader)) == plain[0]
    for count, batch in enumerate(loader, start=1):
        next(iter(loader))
        assert batch == plain[count - 1]
        (resumed,) = make_loaders(DATA, 1, loader.state_dict(), max_tokens=5000)
        assert list(resumed) == plain[count:] or (count, resumed.epoch) == (len(plain), 2)
    assert loader.epoch == 1


def with_noise(items):
    return float(torch.rand(()))


def test_workers_draw_the_same_random_numbers_after_a_resume():
    options = {"max_tokens": 20_000, "collate_fn": with_noise}
    whole, loader = list(SpeechLoader(DATA, num_workers=2, **options)), SpeechLoader(DATA, **options)
    take_steps([loader], 3)
    (resumed,) = make_loaders(DATA, 1, loader.state_dict(), num_workers=1, **options)
    assert list(resumed) == whole[3:]
    assert len({*whole, *resumed}) == 2 * len(whole)


def test_a_pass_leaves_the_training_loops_random_numbers_alone():
    before = torch.get_rng_state()
    list(SpeechLoader(DATA, 5000, num_workers=1))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_is_a_loader_of_its_own(data, clone):
    loader = SpeechLoader(data, 100, seed=2)
    loader.set_epoch(3)
    other = clone(loader)
    batches = drawn(other)
    assert (other.state_dict()["epoch"], loader.state_dict()["epoch"]) == (4, 3)
    assert drawn(loader) == batches


def test_a_subclass_gives_the_items(data, tmp_path):
    class Shouting(SpeechDataset):
        def __getitem__(self, index):
            return {"text": super().__getitem__(index)["text"].upper()}

    loader = SpeechLoader(Shouting(tmp_path / "out", cache_dir=tmp_path), batch_size=40)
    assert sorted(next(iter(loader))["text"]) == sorted(f"SENTENCE {number}" for number in range(40))


def _join_late(rank, store, results):
    loader, sampler = SpeechLoader(DATA, 5000), BucketSampler(DATA.lengths, 5000)
    alone = len(loader)
    dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=rank, world_size=2)
    with pytest.raises(UsageError, match=r"before torch\.distributed started.*SpeechLoader"):
        list(DataLoader(DATA, batch_sampler=sampler))
    results.put((alone, len(loader), list(loader)))
    dist.barrier()
    dist.destroy_process_group()


def test_the_rank_is_found_after_the_process_group_has_started(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    results = multiprocessing.get_context("spawn").SimpleQueue()
    torch.multiprocessing.spawn(_join_late, (str(tmp_path / "store"), results), nprocs=2)
    (alone, steps, first), (_, _, second) = results.get(), results.get()
    assert len(first) == len(second) == steps < alone
    assert items_of([first, second]) == list(range(300))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["data", 100], {}, "takes a SpeechDataset.*not a str"),
        ([DATA], {}, "exactly one of max_tokens and batch_size"),
        ([DATA, 10], {}, "more than max_tokens=10"),
        ([DATA, 5000], {"weights": [1]}, "weights needs groups"),
        ([DATA, 5000], {"num_replicas": 2, "rank": 2}, "less than num_replicas"),
        ([DATA, 5000], {"num_workers": -1}, "num_workers=-1"),
    ],
)
def test_wrong_arguments_are_named(arguments, options, message):
    with pytest.raises(UsageError, match=message):
        SpeechLoader(*arguments, **options)
