import functools
import json
import warnings
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from tests.sampling import libritts_like, ljspeech_like, overlap, waste
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats of the shortest")


def make_ranks(lengths, ranks, epoch=0, state=None, **options):
    samplers = [BucketSampler(lengths, num_replicas=ranks, rank=rank, **options) for rank in range(ranks)]
    for sampler in samplers:
        if state:
            sampler.load_state_dict(json.loads(json.dumps(state)))
        sampler.set_epoch(epoch)
    return samplers


def steps_of(samplers):
    steps = list(zip(*samplers, strict=True))
    assert {len(sampler) for sampler in samplers} == {len(steps)}
    return steps


def items_of(steps):
    return [item for step in steps for batch in step for item in batch]


def fits(lengths, max_tokens=None, batch_size=None):
    return len(lengths) <= batch_size if batch_size else len(lengths) * max(*lengths, 1) <= max_tokens


def random_case(rng, most):
    longest = int(rng.choice([1, 3, 20, 300, 70_000]))
    lengths = rng.integers(rng.choice([0, longest // 2]), longest + 1, rng.integers(1, most))
    return lengths, longest


def random_limit(rng, longest):
    if rng.random() < 0.3:
        return {"batch_size": int(rng.choice([1, 2, 3, 16]))}
    return {"max_tokens": int(longest * rng.choice([1, 1.2, 2, 3.5, 30]))}


def test_every_item_once_on_equal_steps_within_the_limit():
    rng = np.random.default_rng(0)
    for case in range(400):
        lengths, longest = random_case(rng, rng.choice([12, 300]))
        ranks, limit = int(rng.integers(1, 10)), random_limit(rng, longest)
        samplers = make_ranks(lengths, ranks, epoch=case % 3, seed=case, shuffle=case % 5 > 0, **limit)
        steps = steps_of(samplers)
        assert Counter(items_of(steps)) == Counter([*range(len(lengths)), *samplers[0].repeats])
        assert all(batch and fits(lengths[batch], **limit) for step in steps for batch in step)
        assert len(samplers[0].repeats) in (0, -len(lengths) % ranks)


def fewest_batches(lengths, limit):
    """By trying every way to group the items."""

    @functools.cache
    def solve(left):
        groups = (group for group in range(1, left + 1) if group & left == group and group & left & -left)
        fitting = (g for g in groups if fits([n for bit, n in enumerate(lengths) if g >> bit & 1], **limit))
        return 1 + min(solve(left ^ group) for group in fitting) if left else 0

    return solve(2 ** len(lengths) - 1)


def test_items_repeat_only_where_no_exact_plan_exists():
    rng = np.random.default_rng(1)
    outcomes = Counter()
    for _ in range(400):
        lengths, longest = random_case(rng, 9)
        ranks, limit = int(rng.integers(2, 6)), random_limit(rng, longest)
        exact = fewest_batches(lengths.tolist(), limit) <= len(lengths) // ranks * ranks
        assert exact == (not BucketSampler(lengths, num_replicas=ranks, rank=0, **limit).repeats)
        outcomes[exact] += 1
    assert min(outcomes[True], outcomes[False]) > 50


def test_repeats_are_the_shortest_and_are_announced():
    with pytest.warns(UserWarning, match="3 items cannot give 5 ranks .* 2 repeats"):
        assert BucketSampler([9, 4, 7], 100, num_replicas=5, rank=0).repeats == [1, 2]
    with warnings.catch_warnings(action="error"):
        steps = steps_of(make_ranks([10, 10, 5, 10, 5], 4, max_tokens=10))
    assert sorted(map(sorted, steps[0])) == [[0], [1], [2, 4], [3]]


def test_a_fixed_size_leaves_one_short_step():
    sizes = Counter(len(batch) for step in steps_of(make_ranks(range(1, 109), 4, batch_size=5)) for batch in step)
    assert sizes == {5: 20, 2: 4}


def test_the_order_follows_seed_and_epoch_and_no_global_generator():
    def order(lengths, **options):
        torch.seed(), np.random.seed()
        return steps_of(make_ranks(lengths, 2, max_tokens=5000, **options))

    lengths = ljspeech_like(300)
    assert order(lengths) == order(lengths.tolist()) == order(torch.tensor(lengths)) == order(lengths.astype(float))
    assert order(lengths, seed=1) != order(lengths) != order(lengths, epoch=1) != order(lengths, seed=1)
    assert order(lengths, shuffle=False) == order(lengths, shuffle=False, epoch=1, seed=1)
    longest = [lengths[step[0]].max() for step in order(lengths)]
    assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.6


def test_resuming_gives_the_batches_of_an_unbroken_run():
    lengths = ljspeech_like(500)
    samplers = make_ranks(lengths, 3, epoch=4, max_tokens=6000, seed=9)
    whole, done = steps_of(samplers), 0
    for more in (0, 5, 1, len(whole) - 6):
        state, done = samplers[0].state_dict(steps_done=more), done + more
        assert state == samplers[2].state_dict(steps_done=more) and len(json.dumps(state)) < 300
        samplers = make_ranks(lengths, 3, epoch=4, state=state, max_tokens=6000)
        assert steps_of(samplers) == whole[done:]
    for sampler in samplers:
        sampler.set_epoch(5)
    assert steps_of(samplers) == steps_of(make_ranks(lengths, 3, epoch=5, max_tokens=6000, seed=9))


def test_resuming_on_other_ranks_and_limits_loses_and_repeats_nothing():
    rng = np.random.default_rng(2)
    exact_runs = 0
    for case in range(120):
        lengths, longest = random_case(rng, 400)
        seen, repeats, state = [], [], None
        for last in (False, False, False, True):
            limit = random_limit(rng, longest)
            samplers = make_ranks(lengths, int(rng.integers(1, 7)), epoch=2, state=state, seed=case, **limit)
            steps = steps_of(samplers)
            assert all(batch and fits(lengths[batch], **limit) for step in steps for batch in step)
            taken = len(steps) if last else int(rng.integers(len(steps) + 1))
            seen += items_of(steps[:taken])
            repeats += samplers[0].repeats
            state = samplers[0].state_dict(steps_done=taken)
        assert set(seen) == set(range(len(lengths)))
        assert Counter(seen) <= Counter([*range(len(lengths)), *repeats])
        exact_runs += not repeats
    assert exact_runs > 30


def test_prefetching_does_not_move_the_state():
    lengths = ljspeech_like(100)
    sampler = BucketSampler(lengths, 4000)
    loader = iter(DataLoader(range(100), batch_sampler=sampler, num_workers=1, prefetch_factor=100))
    seen = next(loader).tolist() + next(loader).tolist()
    resumed = BucketSampler(lengths, 4000)
    resumed.load_state_dict(sampler.state_dict(steps_done=2))
    assert sorted(seen + [item for batch in resumed for item in batch]) == list(range(100))


STORED_LENGTHS = [100 + number * 37 % 11 + 60 * (number % 3) for number in range(41)]
STORED_STATE = {
    "version": 1,
    "items": 41,
    "lengths_hash": "d3e94bb8af1612cca6fdb919d06843b6",
    "seed": 7,
    "shuffle": True,
    "epoch": 3,
    "done": [
        {"ranks": 3, "max_tokens": None, "batch_size": 2, "steps": 2},
        {"ranks": 2, "max_tokens": 500, "batch_size": None, "steps": 1},
    ],
}
STORED_STEPS = [
    ([8, 2], [38, 5]),
    ([24, 3, 39, 0], [27, 36, 33]),
    ([25, 31, 30], [34, 28, 22]),
    ([37, 1], [13, 10]),
    ([26, 17], [32, 19]),
]


def test_a_state_of_the_first_release_still_resumes():
    """Users' checkpoints hold such states. If this fails, add a state version; do not change these values."""
    assert steps_of(make_ranks(STORED_LENGTHS, 2, epoch=3, state=STORED_STATE, max_tokens=500)) == STORED_STEPS


@pytest.mark.parametrize(
    ("lengths", "change", "message"),
    [
        (STORED_LENGTHS[:-1], {}, r"other data \(41 items, not 40\)"),
        (STORED_LENGTHS[::-1], {}, "other data .*lengths differ"),
        (STORED_LENGTHS, {"version": 2}, "version 2"),
        (STORED_LENGTHS, {"epoch": "soon"}, "damaged: epoch"),
        (STORED_LENGTHS, {"done": [{"ranks": 1, "max_tokens": 500, "batch_size": None, "steps": 99}]}, "99 steps"),
        (STORED_LENGTHS, {"done": [{"ranks": 1, "max_tokens": None, "batch_size": None, "steps": 1}]}, "damaged"),
    ],
)
def test_a_wrong_state_is_refused_and_changes_nothing(lengths, change, message):
    sampler = BucketSampler(lengths, 500)
    before = list(sampler)
    with pytest.raises(UsageError, match=message):
        sampler.load_state_dict(STORED_STATE | change)
    assert (sampler.epoch, list(sampler)) == (0, before)


@pytest.mark.parametrize(
    ("lengths", "options", "message"),
    [
        ([5, 70, 90, 3], {"max_tokens": 50}, "Item 2 has length 90, more than max_tokens=50"),
        ([5], {}, "exactly one"),
        ([5], {"max_tokens": 9, "batch_size": 2}, "exactly one"),
        ([5], {"batch_size": 0}, "batch_size=0"),
        ([5], {"max_tokens": float("inf")}, "max_tokens=inf"),
        ([], {"batch_size": 2}, "0 items"),
        ([1, -2], {"batch_size": 2}, "Item 1 has length -2"),
        ([1, 2.5], {"batch_size": 2}, "Item 1 has length 2.5"),
        (["a"], {"batch_size": 2}, "sequence of numbers"),
        ([5], {"batch_size": 2, "num_replicas": 2}, "needs a rank"),
        ([5], {"batch_size": 2, "num_replicas": 2, "rank": 2}, "rank=2"),
    ],
)
def test_wrong_arguments_are_named(lengths, options, message):
    with pytest.raises(UsageError, match=message):
        BucketSampler(lengths, **options)


def test_more_steps_than_the_loop_has_are_refused():
    with pytest.raises(UsageError, match="steps_done=3, but this loop has only 2"):
        BucketSampler([1, 1], batch_size=1).state_dict(steps_done=3)


def test_the_measures_on_a_case_worked_by_hand():
    epoch = [([0, 1, 2], [3, 4])]
    assert waste(epoch, np.array([4, 3, 3, 5, 3])) == pytest.approx(1 - 18 / 24)
    assert overlap(epoch, [([0, 1, 3], [2, 4])]) == pytest.approx((0.5 + 0.5 + 0 + 0 + 0) / 5)


@pytest.mark.parametrize("limit", [{"max_tokens": 20_000}, {"batch_size": 32}])
@pytest.mark.parametrize(
    ("corpus", "most_waste", "most_overlap"), [(ljspeech_like, 0.03, 0.06), (libritts_like, 0.02, 0.02)]
)
def test_little_waste_and_little_overlap_on_eight_ranks(corpus, most_waste, most_overlap, limit):
    lengths = corpus()
    first, second = (steps_of(make_ranks(lengths, 8, epoch=epoch, **limit)) for epoch in (0, 1))
    assert waste(first, lengths) <= most_waste
    assert overlap(first, second) <= most_overlap


def test_numbers_may_be_tensors():
    lengths = torch.arange(1, 30)
    sampler = BucketSampler(lengths, max_tokens=2 * lengths.max())
    sampler.set_epoch(torch.tensor(3))
    expected = BucketSampler(list(range(1, 30)), max_tokens=58)
    expected.set_epoch(3)
    assert list(sampler) == list(expected)
    assert sampler.state_dict(steps_done=torch.tensor(2)) == expected.state_dict(steps_done=2)


def test_sequences_in_place_of_their_lengths_are_refused():
    with pytest.raises(UsageError, match="flat sequence of numbers"):
        BucketSampler([[1], [1, 2]], max_tokens=10)
