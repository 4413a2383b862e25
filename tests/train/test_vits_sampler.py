import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ttsray.core.errors import UsageError
from ttsray.train import DistributedBucketSampler

RECORDED = Path(__file__).parents[3] / "shared" / "reference" / "vits_sampler_order.json"

pytestmark = pytest.mark.filterwarnings("ignore:The boundaries drop")


def data(lengths):
    return SimpleNamespace(lengths=lengths)


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the batches recorded from the RVC trainer")
@pytest.mark.parametrize(("name", "epoch"), [("epoch_0", 0), ("epoch_5", 5), ("no_shuffle", 0)])
def test_the_batches_are_those_of_the_rvc_trainer(name, epoch):
    case = json.loads(RECORDED.read_text())
    for rank, expected in enumerate(case["batches_by_rank"][name]):
        sampler = DistributedBucketSampler(
            data(case["lengths"]), case["batch_size"], case["boundaries"], 2, rank, shuffle=name != "no_shuffle"
        )
        sampler.set_epoch(epoch)
        assert list(sampler) == expected and len(sampler) == len(expected)


def test_a_case_worked_by_hand():
    lengths, boundaries = [10, 11, 20, 35, 41, 15, 40], [10, 20, 30, 40]
    with pytest.warns(UserWarning, match="drop 2 of 7 items .* repeats 3"):
        ranks = [DistributedBucketSampler(data(lengths), 2, boundaries, 2, rank, shuffle=False) for rank in (0, 1)]
    assert [list(sampler) for sampler in ranks] == [[[1, 5], [3, 3]], [[2, 1], [6, 6]]]
    assert boundaries == [10, 20, 30, 40]


def test_all_ranks_use_one_bucket_per_step_and_the_counts_are_true():
    rng = np.random.default_rng(0)
    for epoch in range(40):
        lengths, ranks, size = rng.integers(1, 500, rng.integers(20, 200)), rng.integers(1, 5), rng.integers(1, 9)
        samplers = [DistributedBucketSampler(data(lengths), size, [100, 200, 300, 400], ranks, r) for r in range(ranks)]
        for sampler in samplers:
            sampler.set_epoch(epoch)
        steps = [np.ravel(step) for step in zip(*samplers, strict=True)]
        assert all(len(step) == ranks * size and len(set((lengths[step] - 1) // 100)) == 1 for step in steps)
        seen = Counter(np.concatenate(steps).tolist())
        assert set(seen) == {item for item, length in enumerate(lengths) if 100 < length <= 400}
        assert (sampler.num_dropped, sampler.num_repeated) == (len(lengths) - len(seen), seen.total() - len(seen))


@pytest.mark.parametrize(
    ("lengths", "boundaries", "message"),
    [
        ([5, 950], [100, 900], "No item has a length above 100 and up to 900. Lengths run from 5 to 950"),
        ([], [100, 900], "empty"),
        ([150], [200, 100], "ascending"),
    ],
)
def test_boundaries_that_leave_nothing_are_refused(lengths, boundaries, message):
    with pytest.raises(UsageError, match=message):
        DistributedBucketSampler(data(lengths), 2, boundaries)


def test_a_dataset_needs_lengths():
    with pytest.raises(UsageError, match=r"A list has no \.lengths"):
        DistributedBucketSampler([3, 4], 2, [0, 10])
