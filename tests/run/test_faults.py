import contextlib
import errno
import functools
import os
import shutil
import signal
import subprocess
import threading

import pytest
import torch

import ttsray
from tests.in_process import skip_the_report, use_tiny_blocks
from tests.projects import Project, wait_until
from ttsray.core import storage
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


@contextlib.contextmanager
def copying_before_each_change(folder, to):
    """Gives a list of copies of the folder. Each is what a run would leave that was killed at that point."""
    copies, lock = [], threading.Lock()

    def copy_and(change, *arguments, **options):
        with lock:
            copies.append(shutil.copytree(folder, to / str(len(copies))))
            return change(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write_bytes", "move", "delete", "delete_folder"):
            patch.setattr(storage, name, functools.partial(copy_and, getattr(storage, name)))
        yield copies


def test_a_driver_killed_at_any_step_of_publishing(tmp_path, monkeypatch):
    use_tiny_blocks(monkeypatch)
    skip_the_report(monkeypatch)
    project = Project(tmp_path, clips=11, on_device=False)
    project.prepare(pt="clips", shard_mb=0.03, in_process=True)
    before = project.published()
    first, *_, last = project.rows
    project.rows[first]["text"] = "edited."
    del project.rows[last]
    with copying_before_each_change(project.out, tmp_path / "copies") as copies:
        project.prepare(shard_mb=0.03)

    is_new = []
    for copy in copies:
        shutil.rmtree(project.out)
        copy.rename(project.out)
        published = project.published()
        assert published in (before, project.expected())
        is_new.append(published != before)
        assert project.prepare(shard_mb=0.03).rows_encoded == 0
        project.check()
        saved = {path.stem: torch.load(path)["text_tokens"].tolist() for path in (project.out / "pt").iterdir()}
        assert saved == {id: row["text_tokens"] for id, row in project.expected().items()}
    assert is_new == sorted(is_new)
    assert min(is_new.count(False), is_new.count(True)) >= 3
