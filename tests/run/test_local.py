"""The executor that runs in this process: when it is taken, and what it gives a user who debugs."""

import os
import shutil
import subprocess
import sys
import traceback

import pytest

import ttsray
from tests.manual import run_command
from tests.projects import ROOT, Project
from ttsray.run import local, workers
from ttsray.run.ray import cluster
from ttsray.steps.segmenters.clips import WholeClips
from ttsray.store.dataset import open_dataset


class StartedRay(Exception):
    pass


@pytest.fixture
def project(tmp_path, monkeypatch):
    """As if no other test had started Ray."""

    def connect(address):
        raise StartedRay

    monkeypatch.setattr(cluster, "is_running", lambda: False)
    monkeypatch.setattr(cluster, "connect", connect)
    monkeypatch.setattr("ttsray.run.run.write_report", lambda *_, **__: {})
    project = Project(tmp_path, clips=4)
    project.save()
    return project


def prepare_clips(project, **options):
    return ttsray.prepare(project.manifest, project.out, "clips", progress=False, **options)


def test_every_step_runs_in_this_process_when_asked(project):
    run_command(["ttsray", *project.arguments("--in-process", "--device", "cpu")])
    project.check()
    assert {pid for entries in project.log().values() for _, pid, _ in entries} == {os.getpid()}
    assert not any((project.out / ".ttsray/runs").iterdir())


def test_update_does_not_remember_it(project):
    project.prepare(in_process=True, device="cpu")
    project.add()
    project.save()
    with pytest.raises(StartedRay):
        ttsray.update(project.out, progress=False)
    assert ttsray.update(project.out, in_process=True, progress=False).rows_encoded == 1


def test_a_steps_exception_keeps_its_frames(project, monkeypatch):
    monkeypatch.setattr("tests.free_steps.tokens", lambda wave, size: wave.swing())
    with pytest.raises(ttsray.TtsrayError, match="The step speech") as caught:
        project.prepare(in_process=True, device="cpu")
    frame, _ = list(traceback.walk_tb(caught.value.__cause__.__traceback__))[-1]
    assert len(frame.f_locals["wave"]) == 4000


def test_it_is_refused_with_a_cluster(project):
    with pytest.raises(ttsray.UsageError, match="either it or --address"):
        project.prepare(in_process=True, address="local")


def test_a_small_run_with_no_model_never_imports_ray(project):
    script = "import sys, ttsray; ttsray.prepare(*sys.argv[1:]); assert 'ray' not in sys.modules"
    command = [sys.executable, "-c", script, project.manifest, project.out, "clips"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert open_dataset(project.out).read()["id"].to_pylist() == list(project.rows)


@pytest.mark.parametrize("on_device", [True, False])
def test_a_model_or_a_users_step_takes_ray(project, on_device):
    project.on_device = on_device
    with pytest.raises(StartedRay):
        project.prepare()


@pytest.mark.parametrize(("module", "limit"), [(local, "_LIGHT_ROWS"), (workers, "_LIGHT_AUDIO_S")])
def test_many_rows_or_much_audio_take_ray(project, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0.5)
    with pytest.raises(StartedRay):
        prepare_clips(project)


def test_a_run_that_is_given_a_ray_takes_it(project):
    with pytest.raises(StartedRay):
        prepare_clips(project, address="local")


def test_the_run_after_one_that_died_takes_ray_which_can_single_out_the_clip(project, monkeypatch, tmp_path):
    read, state = WholeClips.read, tmp_path / "as a crash would leave it"

    def copy_and_read(*arguments):
        shutil.copytree(project.out / ".ttsray/runs", state, dirs_exist_ok=True)
        return read(*arguments)

    monkeypatch.setattr(WholeClips, "read", copy_and_read)
    assert prepare_clips(project).rows_kept == 4
    project.add()
    project.save()
    shutil.copytree(state, project.out / ".ttsray/runs", dirs_exist_ok=True)
    with pytest.raises(StartedRay):
        prepare_clips(project)
