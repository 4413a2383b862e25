"""A recipe with no model, such as `clips`, has the reruns of the others."""

import pytest

import ttsray
from ttsray.store.dataset import open_dataset


def test_renamed_clips_are_not_lost_and_replaced_ones_are(quick_project):
    project = quick_project
    project.save()
    ttsray.prepare(project.manifest, project.out, "clips", progress=False)
    for id, row in project.rows.items():
        project.audio(id).rename(project.manifest.parent / f"new-{row['path']}")
        row |= {"id": f"new-{id}", "path": f"new-{row['path']}"}
    project.save()
    ttsray.update(project.out, progress=False)
    assert sorted(open_dataset(project.out).read()["id"].to_pylist()) == [f"new-{id}" for id in project.rows]

    project.rows.clear()
    for _ in range(12):
        project.add()
    project.save()
    with pytest.raises(ttsray.TtsrayError, match=r"12 of the 12 rows .* would be lost"):
        ttsray.update(project.out, progress=False)
