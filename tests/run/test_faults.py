import errno
import os
import pickle
import signal
import subprocess
import sys

import pytest

import ttsray
from tests.projects import ROOT, Project, wait_until
from ttsray.sources.finding import locator
from ttsray.store.workspace import Workspace

FAULTY_DISK = {"disk": {"kind": "tests.rigged:FaultyDisk"}}


def test_a_failed_gpu_and_a_killed_writer_cost_no_row(project):
    project.on_device, project.more = True, FAULTY_DISK
    cues = [project.cue("speech-breaks-once", list(project.rows)[5]), project.cue("writer-dies-once")]
    project.prepare()
    assert not any(cue.exists() for cue in cues)
    project.check()


@pytest.mark.parametrize("step", ["decode", "speech"])
def test_a_clip_that_always_kills_its_worker_is_rejected_alone(project, forbid_ray, step):
    project.on_device = step == "speech"
    poison = list(project.rows)[5]
    project.cue(f"{step}-always-dies", poison)
    project.prepare()
    project.check({poison: "worker_crash"})
    forbid_ray()
    project.prepare()
    project.check({poison: "worker_crash"})


def test_device_out_of_memory_splits_the_batch(quick_project):
    project = quick_project
    project.on_device = True
    project.samples *= 24
    huge = project.add()
    limit = project.cue("memory", text="9000")  # two of the usual clips
    project.prepare()
    project.check({huge: "out_of_memory"})
    limit.unlink()
    assert project.prepare().rows_encoded == 1
    project.check()


def test_a_gpu_that_cannot_hold_a_short_clip_ends_the_run_and_rejects_nothing(quick_project):
    quick_project.on_device = True
    quick_project.cue("memory", text="100")
    with pytest.raises(ttsray.TtsrayError, match="raise --gpus-per-actor"):
        quick_project.prepare()
    assert not (quick_project.out / "rejected.parquet").exists()


def test_read_errors_are_retried_now_and_on_the_next_run(quick_project, monkeypatch):
    project = quick_project
    flaky, down, *_ = project.rows
    project.cue("unreachable-once", flaky)
    outage = project.cue("unreachable", down)
    project.prepare()
    project.check({down: "read_error"})
    outage.unlink()
    assert project.prepare().rows_encoded == 1
    project.check()

    faults, real = [OSError(errno.EIO, "I/O error")], locator.file_stamp

    def stamp_after_a_fault(location):
        if faults:
            raise faults.pop()
        return real(location)

    monkeypatch.setattr(locator, "file_stamp", stamp_after_a_fault)
    assert project.prepare().rows_kept == 12 and not faults


def test_actors_that_die_while_loading_end_the_run(project):
    project.on_device = True
    project.cue("load-always-dies-0")
    with pytest.raises(ttsray.TtsrayError, match="while they load"):
        project.prepare(actors=1)


def test_a_run_that_lost_its_lock_deletes_nothing(quick_project):
    project = quick_project

    def lost():
        raise ttsray.TtsrayError("taken over")

    project.prepare()
    stalled = Workspace(str(project.out), lost)
    project.first_id = 2
    project.prepare()
    with pytest.raises(ttsray.TtsrayError, match="taken over"), stalled.publishing(stalled.published.info):
        pass
    project.check()


def test_a_writer_that_finds_the_disk_full_ends_the_run_with_a_sentence(project):
    project.on_device, project.more = True, FAULTY_DISK
    project.prepare(actors=1)
    before = project.published()
    project.add()
    full = project.cue("disk-full")
    with pytest.raises(ttsray.TtsrayError, match="No space left on device"):
        project.prepare()
    assert project.published() == before
    full.unlink()
    project.prepare()
    project.check()


def test_a_disk_that_really_fills(tmp_path):
    project = Project(tmp_path, on_device=False)
    project.out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", project.out], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        project.prepare(in_process=True)
        before = project.published()
        project.first_id = 2
        filler = project.out / "filler"
        space = os.statvfs(project.out)
        filler.write_bytes(bytes(space.f_bavail * space.f_frsize - 8192))
        with pytest.raises(ttsray.TtsrayError, match="No space left on device"):
            project.prepare()
        assert project.published() == before
        filler.unlink()
        assert project.prepare().rows_encoded == 0
        project.check()
    finally:
        subprocess.run(["umount", "--lazy", project.out], check=True)


@pytest.mark.ray
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_driver_keeps_its_work_and_frees_its_lock(quick_project, stop):
    project = quick_project
    project.prepare()
    before = project.published()
    added = [project.add() for _ in range(6)]
    hold = project.cue("speech-waits", added[-1])
    journal = project.out / ".ttsray" / "journal"
    with project.start() as run:
        try:
            wait_until(lambda: (project.control / "waiting").exists() and any(journal.glob("*.json")))
            with pytest.raises(ttsray.TtsrayError, match="Another run is writing"):
                project.prepare()
        finally:
            os.killpg(run.pid, stop)  # the whole group, as a terminal or a scheduler does
            _, errors = run.communicate(timeout=60)
    hold.unlink()
    if stop == signal.SIGINT:
        assert run.returncode == 130 and "run the same command" in errors and "Traceback" not in errors
    assert project.published() == before
    assert 1 <= project.prepare().rows_encoded < len(added)
    project.check()


_KILL_AT_EVERY_STEP = """
import itertools, os, pickle, shutil, sys
import duckdb, pandas, tokenizers, torch  # once, and not in each child
from tests import rigged
from ttsray.core import storage, tasks
from ttsray.run import prepare, run

tasks.BLOCK_ROWS = 7
run.write_report = lambda *_, **__: {}

project, before = pickle.load(sys.stdin.buffer)
shutil.copytree(project.out, project.folder / "saved")

def in_child(action):
    if not (pid := os.fork()):
        action()
        sys.stdout.flush()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

def run_until(step):
    steps = itertools.count()
    for name in ("write_bytes", "move", "delete", "delete_folder"):
        real = getattr(storage, name)
        setattr(storage, name, lambda *a, real=real, **k: rigged.die() if next(steps) == step else real(*a, **k))
    project.prepare(shard_mb=0.03)

def recover():
    now = project.published()
    assert now in (before, project.expected())
    print("old" if now == before else "new")
    assert project.prepare(shard_mb=0.03).rows_encoded == 0
    project.check()
    saved = {p.stem: torch.load(p)["text_tokens"].tolist() for p in (project.out / "pt").iterdir()}
    assert saved == {id: row["text_tokens"] for id, row in project.expected().items()}

for step in itertools.count():
    shutil.rmtree(project.out)
    shutil.copytree(project.folder / "saved", project.out)
    if not (status := in_child(lambda: run_until(step))):
        break
    assert status == -9 and in_child(recover) == 0, step
"""


def test_a_driver_killed_at_any_step_of_publishing(tmp_path):
    project = Project(tmp_path, clips=11, on_device=False)
    project.prepare(pt="clips", shard_mb=0.03, in_process=True)
    before = project.published()
    first, *_, last = project.rows
    project.rows[first]["text"] = "edited."
    del project.rows[last]
    command = [sys.executable, "-c", _KILL_AT_EVERY_STEP]
    run = subprocess.run(command, input=pickle.dumps((project, before)), cwd=ROOT, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    states = run.stdout.decode().split()
    assert states == sorted(states, reverse=True) and min(states.count("old"), states.count("new")) >= 3
