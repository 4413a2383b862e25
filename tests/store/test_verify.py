import contextlib
import json
import os
import shutil

import pytest

from tests.in_process import run_in_process
from tests.projects import Project, find_problems, snapshot
from tests.pt_datasets import PtDataset, every_kind, flip, row, synced_files
from tests.tiny_tasks import make_tasks
from tests.token_data import write_tokens
from ttsray.cli.app import main
from ttsray.core import storage
from ttsray.core.errors import TtsrayError
from ttsray.store import verify as verifying
from ttsray.store.dataset import open_dataset
from ttsray.store.suspects import suspects
from ttsray.store.verify import examine
from ttsray.text.stored import dataset_encoder
from ttsray.train import SpeechDataset

RERUN = "Run ttsray update on the dataset to rebuild it."
files = pytest.fixture(synced_files, name="files")


def reported(out):
    return {name for names in suspects(str(out)).values() for name in names}


def verify(out, capsys):
    with pytest.raises(SystemExit) as exit:
        main(["verify", str(out)])
    return exit.value.code, "".join(capsys.readouterr()).splitlines()


@every_kind
def test_a_sound_dataset_is_not_changed(files, tmp_path):
    files.edit(add=[row("CLIP1", 30)])
    files.sync()
    before = snapshot(files.out)
    assert examine(files.dataset, files.tasks) == ([], [])
    assert snapshot(files.out) == before and not list((tmp_path / "scratch").glob("*"))


@every_kind
def test_an_id_in_two_shards_is_found(files):
    files.edit(add=[row("clip1", 1)])
    assert "there are 20 distinct ids, and dataset.json says 21" in examine(files.dataset, files.tasks).problems


@pytest.mark.parametrize("has_memo", [True, False])
def test_harmed_pt_files_are_found_and_mended(files, has_memo):
    if not has_memo:
        shutil.rmtree(files.out / ".ttsray")
    lists = sorted(f"pt-shards/{name}" for name in os.listdir(files.out / "pt-shards"))
    for cut, flipped, gone in (("pt/clip1.pt", "pt/clip2.pt", "pt/clip3.pt"), lists):
        os.truncate(files.out / cut, 100)
        flip(files.out / flipped, 70)
        (files.out / gone).unlink()
    problems, advice = examine(files.dataset, files.tasks)
    assert problems == [
        "pt/ lacks 1 of its files, such as clip3.pt",
        "pt/clip1.pt is damaged",
        "pt/clip2.pt is damaged",
        f"pt-shards/ lacks 1 of its files, such as {lists[2][10:]}",
        f"{lists[0]} is damaged",
        f"{lists[1]} is damaged",
    ]
    assert advice == [RERUN]
    files.sync()
    files.check()
    assert find_problems(files.dataset) == []


def test_a_flip_anywhere_in_a_pt_file_is_found_and_mended(tmp_path):
    files = PtDataset(tmp_path / "out", make_tasks("one", None), count=1)
    files.sync()
    path = files.out / "pt/clip0.pt"
    for at in range(0, path.stat().st_size, 211):
        flip(path, at)
        assert find_problems(files.dataset) == ["pt/clip0.pt is damaged"]
        files.sync()
        files.check()


def test_all_damage_is_reported_at_once_though_only_some_is_shown(tmp_path):
    files = PtDataset(tmp_path / "out", make_tasks("many", None), count=25)
    files.sync()
    names = {files.dataset.info.shards[0].name, *(f"pt/clip{number}.pt" for number in range(25))}
    for name in names:
        flip(files.out / name, 70)
    problems = examine(files.dataset, files.tasks).problems
    assert len(problems) == 22 and problems[-1] == "the same holds for 5 more in pt/"
    assert reported(files.out) == names


def test_foreign_files_are_only_to_be_moved(files, capsys):
    names = ["data/mine.parquet", "pt/mine.pt", "pt-shards/mine.pt"]
    for name in [*names, "pt/notes.txt"]:
        (files.out / name).write_text("mine")
    status, (_, *lines) = verify(files.out, capsys)
    assert status == 1 and [line.split()[0] for line in lines] == names
    assert all(line.endswith("move it") for line in lines)
    for name in names:
        (files.out / name).unlink()
    assert verify(files.out, capsys) == (0, [f"{files.out} is whole: 20 rows in 3 shards, each id once."])


def test_who_cannot_leave_word_is_told_to_delete(files, capsys):
    (files.out / ".ttsray/suspects").touch()
    flip(files.out / "pt/clip1.pt", 70)
    (files.out / "pt/clip2.pt").unlink()
    _, lines = verify(files.out, capsys)
    assert lines[-2] == "  pt/clip1.pt is damaged" and lines[-1].startswith("Delete what is damaged, then run")


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("harm", ["page", "column name", "cut", "delete"])
def test_a_reader_leaves_word_of_a_harmed_shard(tmp_path, harm, number):
    shard = write_tokens(tmp_path / "out", [row(f"clip{i}", i) for i in range(9)]).info.shards[number]
    path = tmp_path / "out" / shard.name
    {
        "page": lambda: flip(path, 90),
        "column name": lambda: flip(path, path.read_bytes().index(b"duration_s")),
        "cut": lambda: os.truncate(path, 100),
        "delete": path.unlink,
    }[harm]()
    with pytest.raises(TtsrayError, match=f"{shard.name} is (damaged|missing).*{RERUN}"):
        SpeechDataset(tmp_path / "out", cache_dir=tmp_path)
    assert reported(tmp_path / "out") == {shard.name}


def test_a_dataset_on_an_object_store(s3_bucket):
    files = PtDataset(f"{s3_bucket}/verified", make_tasks("one", None), count=2)
    files.sync()
    storage.write_bytes(f"{files.out}/pt/clip1.pt", storage.read_bytes(f"{files.out}/pt/clip0.pt"))
    assert find_problems(files.dataset) == ["pt/clip1.pt is damaged"]
    files.sync()
    files.check()


def test_the_step_that_verify_names_mends_what_it_finds(tmp_path, monkeypatch, capsys):
    run_in_process(monkeypatch, report=True)
    project = Project(tmp_path, clips=4, on_device=False)
    project.prepare(pt="clips")
    out, info = project.out, open_dataset(project.out).info
    (tokenizer,) = info.parts["text"].assets.values()

    def edit_info(change):
        fields = json.loads((out / "dataset.json").read_text())
        change(fields)
        (out / "dataset.json").write_text(json.dumps(fields))

    def harm_files():
        for name in (tokenizer.name, info.rejected.name, "rejected.parquet", "pt/clip4000.pt"):
            flip(out / name, 70)
        (out / "pt/preprocess_meta.json").write_text('{"tokenizer_len": 1}')
        with pytest.raises(TtsrayError, match=f"{tokenizer.name} is damaged.*{RERUN}"):
            dataset_encoder(out)

    harms = {
        harm_files: 5,
        lambda: edit_info(lambda fields: fields["counts"].update(rows_kept=5, rows_rejected=1)): 4,
        lambda: edit_info(lambda fields: fields["shards"].extend(fields["shards"])): None,
        lambda: edit_info(lambda fields: fields["shards"][0].update(rows=3)): 1,
    }
    for harm, count in harms.items():
        harm()
        status, (_, *problems, advice) = verify(out, capsys)
        assert (status, advice) == (1, RERUN) and len(problems) == (count or len(problems))
        for line in problems:
            if line.endswith("delete the shard"):
                (out / line.split()[0]).unlink()
        project.prepare()
        project.check()


@pytest.mark.parametrize("moment", ["_find_damage", "_count_ids", "_check_counts", "_check_around", "_read_clips"])
@pytest.mark.parametrize("finishes", [True, False])
def test_a_run_that_publishes_meanwhile_is_no_fault(tmp_path, monkeypatch, capsys, moment, finishes):
    run_in_process(monkeypatch)
    project = Project(tmp_path, clips=3, on_device=False)
    project.prepare(pt="clips")
    stage, write = getattr(verifying, moment), storage.write_bytes

    def stop_before_the_commit(location, *arguments, **options):
        if location.endswith("/dataset.json"):
            raise KeyboardInterrupt
        write(location, *arguments, **options)

    def update_first(*arguments):
        monkeypatch.setattr(verifying, moment, stage)
        project.rows["clip4000"]["text"] = "edited."
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(storage, "write_bytes", write if finishes else stop_before_the_commit)
            project.prepare()
        return stage(*arguments)

    monkeypatch.setattr(verifying, moment, update_first)
    status, lines = verify(project.out, capsys)
    assert (status, lines[0]) == (0, f"{project.out} is whole: 3 rows in 1 shard, each id once.")
    assert project.rows["clip4000"]["text"] == "edited."
