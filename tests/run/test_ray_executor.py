"""What only the Ray executor does: Ray Data cuts blocks for a GPU, and tasks write the batches that waited."""

import operator

import numpy as np
import pytest
import soundfile

from ttsray import UsageError
from ttsray.plan.batches import Batch
from ttsray.run import pipeline, writing
from ttsray.run.ray import executor, tasks


def batches_of(*sizes):
    return [Batch(0, range(clips), 0, frozenset(), audio_s, 0) for clips, audio_s in sizes]


def test_a_gpu_gets_as_many_clips_as_most_batches_have():
    assert executor.clips_per_gpu_call(batches_of((1, 7), *[(250, 1800)] * 9), 1800) == 250


def test_long_clips_are_not_joined_by_the_hundred():
    assert executor.clips_per_gpu_call(batches_of((3, 1800), *[(250, 1800)] * 9), 1800) == 32


def test_batches_of_several_needs_may_be_cut_anywhere_and_are_written_together(project, monkeypatch):
    project.on_device = True
    project.prepare(in_process=True, device="cpu")
    project.size = 100  # the old clips lack one model's values, and the new ones lack all
    silent = [project.add() for _ in range(24)][10]
    soundfile.write(project.audio(silent), np.zeros(len(project.waves[silent])), 16_000)
    monkeypatch.setattr(pipeline, "_CPU_BATCH_S", (1, 1))  # three clips
    monkeypatch.setattr(executor, "_actor_batch_size", lambda work: 5)
    groups, flush = [], writing.ShardQueue.flush

    def watch(queue):
        groups.extend(due := flush(queue))
        return due

    monkeypatch.setattr(writing.ShardQueue, "flush", watch)
    assert project.prepare(actors=1, shard_mb=0.06).rows_encoded == 35
    project.check({silent: "silent"})
    assert max(map(len, groups)) > 1


def test_tasks_give_their_results_in_order(ray_session, tmp_path):
    results = tasks.map_in_order(operator.neg, range(100), str(tmp_path))
    assert list(results) == [-number for number in range(100)]


def test_a_fault_of_the_set_up_arrives_as_itself(ray_session, tmp_path):
    def refuse(item):
        raise UsageError(f"No {item}.")

    with pytest.raises(UsageError, match=r"\ANo way\.\Z"):
        list(tasks.map_in_order(refuse, ["way"], str(tmp_path)))
