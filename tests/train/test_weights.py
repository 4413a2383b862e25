import json
from collections import Counter

import numpy as np
import pytest

from tests.sampling import libritts_like, ljspeech_like, waste
from tests.train.test_sampler import fits, items_of, make_ranks, random_case, random_limit, steps_of
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats of the shortest")

LENGTHS = np.concatenate([ljspeech_like(3000), libritts_like(12_000)])
GROUPS = np.repeat([0, 1], [3000, 12_000])
MIX = {"groups": GROUPS, "weights": [3, 1], "max_tokens": 8000}


def test_a_mix_of_three_to_one_holds_its_shares_across_a_resume_from_8_ranks_to_6():
    eight = make_ranks(LENGTHS, 8, epoch=2, **MIX)
    whole = steps_of(eight)
    rest = steps_of(make_ranks(LENGTHS, 6, epoch=2, state=eight[0].state_dict(50), **MIX))
    assert Counter(items_of(whole[:50] + rest)) == Counter(items_of(whole))
    assert steps_of(make_ranks(LENGTHS, 8, epoch=2, state=eight[0].state_dict(50), **MIX)) == whole[50:]

    drawn = np.array(items_of(whole[:50] + rest))
    assert LENGTHS[drawn[drawn < 3000]].sum() / LENGTHS[drawn].sum() == pytest.approx(0.75, abs=0.001)
    assert LENGTHS[drawn].sum() == pytest.approx(LENGTHS.sum(), rel=0.001)
    assert all(batch and fits(LENGTHS[batch], max_tokens=8000) for step in whole + rest for batch in step)
    assert waste(whole, LENGTHS) < 0.15


def test_no_item_comes_again_before_all_the_others_of_its_group():
    sampler, counts, orders = BucketSampler(LENGTHS, **MIX), np.zeros(len(LENGTHS), int), []
    for epoch in range(5):
        sampler.set_epoch(epoch)
        orders.append(list(sampler))
        for batch in orders[-1]:
            np.add.at(counts, batch, 1)
            assert np.ptp(counts[:3000]) <= 1 and np.ptp(counts[3000:]) <= 1
    assert counts.min() >= 1 and orders[0][0] != orders[1][0]


@pytest.mark.parametrize("seed", range(4))
def test_the_promises_hold_for_any_groups_ranks_and_resumes(seed):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        lengths, longest = random_case(rng, 400)
        groups = np.unique(rng.integers(0, 4, len(lengths)), return_inverse=True)[1]
        weights = [1, *rng.choice([0, 0.1, 1, 7], groups.max())]
        mix = {"groups": groups, "weights": weights, "shuffle": rng.random() < 0.8}
        counts = np.zeros(len(lengths), int)
        for epoch in range(3):
            state = None
            for is_last in (False, False, True):
                limit = random_limit(rng, longest)
                samplers = make_ranks(lengths, int(rng.integers(1, 5)), epoch, state, **mix, **limit)
                steps = steps_of(samplers)
                assert all(batch and fits(lengths[batch], **limit) for step in steps for batch in step)
                if samplers[0].repeats:
                    np.subtract.at(counts, samplers[0].repeats, 1)
                done = len(steps) if is_last or samplers[0].repeats else int(rng.integers(len(steps) + 1))
                np.add.at(counts, items_of(steps[:done]), 1)
                state = samplers[0].state_dict(done)
            sizes = np.maximum(lengths, 1)
            whole = sizes[np.array(weights)[groups] > 0].sum()
            for group, weight in enumerate(weights):
                assert np.ptp(counts[groups == group]) <= 1
                due = (epoch + 1) * whole * weight / sum(weights)
                assert abs((counts * sizes)[groups == group].sum() - due) <= longest + 3


def test_a_state_loads_only_with_the_weights_that_it_was_saved_with():
    weighted, plain = BucketSampler(LENGTHS, **MIX), BucketSampler(LENGTHS, 8000)
    state = json.loads(json.dumps(weighted.state_dict(3)))
    BucketSampler(LENGTHS, **MIX | {"weights": (0.75, 0.25)}).load_state_dict(state)
    for other in (plain, BucketSampler(LENGTHS, **MIX | {"weights": [1, 1]})):
        with pytest.raises(UsageError, match="other groups or weights"):
            other.load_state_dict(state)
    with pytest.raises(UsageError, match="with no weights"):
        weighted.load_state_dict(plain.state_dict(3))
    assert list(BucketSampler(LENGTHS, 8000, groups=GROUPS)) == list(plain)


@pytest.mark.parametrize(
    ("groups", "weights", "message"),
    [
        (None, [1, 1], "needs groups"),
        ([0, 1], [1, 1], "each of the 3 items"),
        (["a", "b", "a"], [1, 1], "each of the 3 items"),
        ([0, 1, 2], [1, 1], "2 numbers for 3 groups"),
        ([0, 0, 1], [1, 1, 1], "group 2, which has no item"),
        ([0, 0, 1], [1, -1], "0 or more"),
        ([0, 0, 1], [1, float("nan")], "0 or more"),
        ([0, 0, 1], {0: 1, 1: 1}, "a list of numbers"),
        ([0, 0, 1], [0, 0], "All weights are 0"),
    ],
)
def test_wrong_groups_and_weights_are_refused(groups, weights, message):
    with pytest.raises(UsageError, match=message):
        BucketSampler([5, 6, 7], 20, groups=groups, weights=weights)
