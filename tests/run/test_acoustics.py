"""Noise and bandwidth are measured for a new dataset, and for an older one on request."""

from tests.projects import snapshot
from ttsray.store.dataset import open_dataset


def is_measured(project):
    return "estimated_snr_db" in open_dataset(project.out).schema().names


def test_a_new_dataset_is_measured(quick_project):
    quick_project.prepare()
    snr_db = open_dataset(quick_project.out).read()["estimated_snr_db"].to_pylist()
    assert len(snr_db) == 12 and max(snr_db) < 0  # its clips are pure noise


def test_a_dataset_keeps_its_choice_and_a_change_encodes_nothing(quick_project):
    project = quick_project
    project.prepare(settings=["acoustics=null"], pt="clips")
    files = snapshot(project.out / "pt")
    project.prepare()
    assert not is_measured(project) and project.work() == {}
    assert project.prepare(settings=["acoustics.kind=acoustics"]).rows_encoded == 0
    assert is_measured(project) and snapshot(project.out / "pt") == files
    project.prepare()
    assert is_measured(project) and project.work() == {}
    project.check()
