from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.projects import wait_until
from ttsray import UsageError
from ttsray.plan import batches
from ttsray.run.pool import Machine, Pool, PoolRequest, size_pool

GB = 1 << 30


def pool(nodes, use_gpus=False, can_grow=False, **request):
    return size_pool(PoolRequest(**request), nodes, GB, use_gpus=use_gpus, can_grow=can_grow)


def test_one_actor_per_core_as_far_as_memory_allows():
    assert pool([Machine(1, 0, 8 * GB)]) == Pool(1, 1)
    assert pool([Machine(8, 0, 64 * GB)]) == Pool(8, 8)
    assert pool([Machine(8, 0, 3 * GB)]) == Pool(2, 2, threads=4)
    assert pool([Machine(8, 0, 64 * GB)], actors=1) == Pool(1, 1, threads=8)


def test_a_cpu_pool_over_many_nodes_puts_no_more_actors_on_one_than_it_has_cores():
    spread = pool([Machine(0, 0, 64 * GB), Machine(4, 0, 16 * GB), Machine(8, 0, 32 * GB)])
    assert (spread.size, 16 * GB // spread.memory_bytes, 32 * GB // spread.memory_bytes) == (12, 4, 8)


def test_gpu_actors():
    nodes = [Machine(8, 2, 64 * GB), Machine(8, 1, 64 * GB)]
    assert pool(nodes, use_gpus=True) == Pool(3, 3, gpus=1)
    assert pool(nodes, use_gpus=True, gpus_per_actor=0.4).size == 6
    assert pool(nodes, use_gpus=True, can_grow=True, actors=5) == Pool(3, 5, gpus=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": [Machine(2, 0, 64 * GB)], "actors": 3}, "--actors 2 or fewer"),
        ({"nodes": [Machine(2, 0, GB)]}, "Free some memory"),
        ({"nodes": [Machine(2, 1, GB)], "use_gpus": True, "actors": 2}, "1 GPUs"),
        ({"nodes": [], "device": "tpu"}, "auto, cpu, cuda"),
        ({"nodes": [], "gpus_per_actor": 2}, "from 0.01 to 1"),
    ],
)
def test_a_pool_that_cannot_fit_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        pool(**arguments)


@pytest.mark.parametrize("seed", range(20))
def test_batches_cover_every_clip_and_end_together(seed):
    rng = np.random.default_rng(seed)
    durations_s, actors = rng.uniform(0.1, 15, rng.integers(1, 3000)), int(rng.integers(1, 9))
    parts = list(batches.split(durations_s, batches.BatchSizes(actors, 20, 600)))
    assert [i for part in parts for i in range(len(durations_s))[part]] == list(range(len(durations_s)))
    busy_s = np.zeros(actors)
    for part in parts:
        assert durations_s[part].sum() <= 600.001
        busy_s[busy_s.argmin()] += durations_s[part].sum()
    assert busy_s.max() - busy_s.min() <= 40


def processes_by_step(project, **options):
    project.on_device = True
    project.prepare(**options)
    return {step: {pid for _, pid, _ in entries} for step, entries in project.log().items()}


def test_tasks_decode_for_actors_that_leave_a_core_free(project):
    pids = processes_by_step(project, actors=1)
    assert pids["speech"] == pids["voice"]
    assert not pids["decode"] & pids["speech"]


def test_actors_that_fill_the_cores_decode_for_themselves(project):
    pids = processes_by_step(project)
    assert pids["decode"] == pids["speech"] == pids["voice"]


def test_without_actors_every_core_decodes(project):
    first, second, *_ = project.rows
    holds = [project.cue("decode-waits", id) for id in (first, second)]
    with ThreadPoolExecutor() as threads:
        run = threads.submit(project.prepare)
        try:
            wait_until(lambda: len(list((project.control / "log").iterdir())) == 2, timeout_s=100)
        finally:
            for hold in holds:
                hold.unlink()
    assert run.result().rows_kept == 12
