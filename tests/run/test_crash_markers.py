"""Where a stage notes the batch that it works on, when the run's scratch space lies on S3."""

import ttsray
from tests.in_process import PicklingWorkers, run_in_process
from tests.projects import Project
from ttsray.core.scratch import Scratch
from ttsray.store.workspace import RUNS


class ClusterWorkers(PicklingWorkers):
    def __init__(self, out, *arguments, **options):
        super().__init__(out, *arguments, **options)
        self.scratch = Scratch(f"{out}/{RUNS}/markers")
        self.scratch.share()


def test_an_actor_does_not_wait_for_s3_to_note_its_batch(tmp_path, s3_bucket, s3_proxy, monkeypatch):
    run_in_process(monkeypatch)
    monkeypatch.setattr("ttsray.run.prepare.Workers", ClusterWorkers)
    project = Project(tmp_path, clips=2)
    project.save()
    names = set()
    s3_proxy.refuses = lambda _, path: names.add(path.rpartition("/")[2])
    summary = ttsray.prepare(project.manifest, f"{s3_bucket}/markers", tmp_path / "recipe.yaml", progress=False)
    assert summary.rows_encoded == 2
    assert "decoding-0" in names
    assert "models-0" not in names
