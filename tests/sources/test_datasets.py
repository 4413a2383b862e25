import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import ttsray
from tests.corpora import located, read, sound, write
from tests.in_process import run_in_process
from tests.projects import Project
from tests.tiny_tasks import make_tasks
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.sources import SourceOptions, read_sources
from ttsray.sources.recordings import recording_stamp
from ttsray.store.dataset import open_dataset

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def project(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    return Project(tmp_path, on_device=False)


def test_a_dataset_gives_the_rows_that_its_source_gave(project, tmp_path, s3_bucket):
    project.add(mood="calm", language="en", offset=0.05, duration=0.15)
    project.prepare(shard_mb=0.002)
    names = ("id", "audio", "start_s", "end_s", "text", "speaker", "language", "mood", "reason")
    expected = sorted(read(project.manifest, *names, locate=True))
    shutil.copy(next((project.out / "data").iterdir()), project.out / "data" / "part-uncommitted.parquet")
    for file in [project.out / "dataset.json", *(project.out / "data").iterdir()]:
        storage.write_bytes(f"{s3_bucket}/as-source/{file.relative_to(project.out)}", file.read_bytes())
    for source in (project.out, project.out / "dataset.json", f"{s3_bucket}/as-source"):
        assert sorted(read(source, *names, locate=True)) == expected
    assert list(read(project.out)[0])[13:] == ["mood", "duration"]

    tasks = make_tasks("pickled", tmp_path / "scratch")
    corpus = read_sources(project.out, SourceOptions(), tasks=tasks)
    assert pa.concat_tables(located(corpus, tasks)).to_pylist() == read(project.out, locate=True)


def test_a_dataset_is_prepared_again_for_another_recipe(project, tmp_path):
    project.prepare()
    ttsray.prepare(project.out, tmp_path / "second", project.folder / "recipe.yaml", progress=False)
    first, second = (
        open_dataset(out).read(["id", "text", "speech_tokens"]) for out in (project.out, tmp_path / "second")
    )
    assert first.sort_by("id") == second.sort_by("id")


@pytest.mark.parametrize("name", ["format_1", "slices"])
def test_the_first_release_s_datasets_are_sources(name):
    stored = open_dataset(RELEASED / name).read(["id", "start_s", "end_s"])
    assert read(RELEASED / name, "id", "start_s", "end_s") == [tuple(row.values()) for row in stored.to_pylist()]


def test_rows_of_a_recording_that_changed_are_rejected(project):
    ids = list(project.rows)
    for id in ids:
        project.rows[id]["recording_stamp"] = recording_stamp(str(project.audio(id)))
    project.prepare()
    project.audio(ids[0]).write_bytes(sound(1))
    project.audio(ids[1]).touch()
    project.audio(ids[2]).unlink()
    rejected = {id: reason for id, reason in read(project.out, "id", "reason", locate=True) if reason}
    assert rejected == {ids[0]: "audio_changed", ids[2]: "audio_missing"}


def test_a_dataset_is_not_its_own_source(project, tmp_path):
    project.prepare()
    (tmp_path / "link").symlink_to(project.out)
    with pytest.raises(UsageError, match="cannot be made from itself"):
        read_sources(tmp_path / "link", SourceOptions(), out=str(project.out))


def test_a_manifest_may_be_called_dataset_json(tmp_path):
    write(tmp_path, {"dataset.json": json.dumps([{"path": "a.wav", "text": "One."}]), "a.wav": 1})
    assert read(tmp_path, "text") == ["One."]
