import contextlib
import hashlib
import itertools
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import ttsray
from tests.projects import find_problems, snapshot
from tests.pt_datasets import PtDataset, every_kind, flip, row, saved, synced_files
from ttsray.core import storage
from ttsray.core.tasks import Tasks
from ttsray.store.dataset import open_dataset
from ttsray.store.suspects import report_damage

files = pytest.fixture(synced_files, name="files")


def hashed(id, start=None):
    return f"{start or id}~{hashlib.sha256(id.encode()).hexdigest()[:16]}.pt"


@every_kind
def test_an_addition_writes_only_its_own_files_and_a_rerun_nothing(files, tmp_path):
    files.check()
    assert files.written_by_sync() == set()
    files.edit(add=[row("new", 30)])
    part = list(files.rows)[-1][5:-8]
    own = {"pt/new.pt", f".ttsray/pt/{part}", f"pt-shards/{part}.pt", ".ttsray/pt-shards/lists"}
    assert files.written_by_sync() == own
    files.edit(add=[row("clip3", 31)], remove=["clip3", "clip4"])
    assert {name for name in files.written_by_sync() if name.startswith("pt/")} == {"pt/clip3.pt"}
    files.check()
    assert len(list((files.out / ".ttsray/pt").iterdir())) == len(files.rows)
    assert files.written_by_sync() == set() and not list((tmp_path / "scratch").glob("*"))


@every_kind
def test_names_follow_clashes_between_shards(files):
    long, accents = "x" * 201, ["caf\u00e9", "cafe\u0301"]
    files.edit(add=[row(id, 30 + i) for i, id in enumerate(["CLIP1", "Clip15", "a/b", long, *accents])])
    files.sync()
    renamed = {"a/b": "a%2Fb.pt", long: hashed(long, "x" * 200)}
    files.check(renamed | {id: hashed(id) for id in ["CLIP1", "clip1", "Clip15", "clip15", *accents]})
    files.edit(remove=["CLIP1", "clip15", accents[0]])
    files.sync()
    files.check(renamed)
    assert files.written_by_sync() == set()


def test_harmed_files_are_mended_and_touched_ones_left(files):
    cut, flipped, hidden = (files.out / f"pt/clip{number}.pt" for number in (1, 8, 15))
    lists = sorted((files.out / "pt-shards").iterdir())
    for paths in ((cut, flipped, hidden), lists):
        os.truncate(paths[0], 100)
        flip(paths[1], 70, keep_time=False)
        flip(paths[2], 70)
        report_damage(str(files.out), [str(paths[2].relative_to(files.out)), "pt/clip2.pt"])
    os.utime(files.out / "pt/clip3.pt", (5, 5))
    mended = {files.out / name for name in files.written_by_sync() if name.endswith(".pt")}
    assert mended == {cut, flipped, hidden, *lists}
    files.check()
    assert files.written_by_sync() == set()


@pytest.mark.parametrize("memo", ["first release", "lost", "damaged"])
def test_sound_files_are_taken_up_without_a_memo_of_their_bytes(files, memo):
    if memo == "damaged":
        for path in (files.out / ".ttsray").glob("*/*"):
            os.truncate(path, 200)
    else:
        shutil.rmtree(files.out / ".ttsray")
    if memo == "first release":
        (files.out / ".ttsray/pt").mkdir(parents=True)
        names = os.listdir(files.out / "pt")
        pq.write_table(pa.table({"name": names, "stamp": names}), files.out / ".ttsray/pt" / ("0" * 32))
    flip(files.out / "pt/clip1.pt", 70)
    with torch.utils.serialization.config.patch({"save.storage_alignment": 128}):
        other_bytes = saved(row("clip2", 2))
    assert other_bytes != saved(row("clip2", 2))
    (files.out / "pt/clip2.pt").write_bytes(other_bytes)
    files.edit(remove=["clip19"])
    new_list = f"pt-shards/{list(files.rows)[-1][5:-8]}.pt"
    assert {name for name in files.written_by_sync() if name.startswith(("pt/", "pt-s"))} == {"pt/clip1.pt", new_list}
    assert files.written_by_sync() == set()
    (files.out / "pt/clip2.pt").write_bytes(saved(row("clip2", 2)))
    files.check()


@pytest.mark.parametrize("memo_is_lost", [False, True])
def test_the_users_files_are_never_deleted(files, memo_is_lost):
    mine = ["mine.pt", "notes.partial", "preprocess_meta.json", f"part-{'0' * 20}.bak", os.fsdecode(b"\xff.pt")]
    for folder, name in itertools.product(["pt", "pt-shards"], mine):
        (files.out / folder / name).write_text("mine")
        (files.out / folder / f".{'0' * 32}.partial").write_text("left by a crash")
    shutil.copy(files.out / "pt/clip1.pt", files.out / "pt/copy.pt")
    (files.out / "pt/new.pt").write_text("in the way")
    if memo_is_lost:
        shutil.rmtree(files.out / ".ttsray")
    files.edit(add=[row("new", 30)])
    (notice,) = files.sync()
    aside = {path.name: path.read_bytes() for path in files.out.glob("pt-aside/*/*")}
    assert aside.pop("new.pt") == b"in the way" and f"Moved {1 + memo_is_lost} file" in notice
    assert (aside["copy.pt"] if memo_is_lost else (files.out / "pt/copy.pt").read_bytes()) == saved(row("clip1", 1))
    assert all((files.out / folder / name).read_text() == "mine" for folder in ("pt", "pt-shards") for name in mine)
    files.check(others=[*mine, "copy.pt"])


class Killed(BaseException):
    pass


def test_an_edit_that_is_killed_at_any_point_and_undone_leaves_no_trace(tmp_path, monkeypatch):
    files = PtDataset(tmp_path / "out", Tasks(), count=4)
    files.sync()
    files.dataset.info.pt.remove("shards")
    for changes in itertools.count():
        files.edit(add=[row("clip1", 31), row("CLIP2", 32)], remove=["clip1", "clip3"])
        left = iter(range(changes))

        def dying(function, left=left):
            def call(*args, **options):
                if next(left, None) is None:
                    raise Killed
                return function(*args, **options)

            return call

        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            for name in ("write_bytes", "delete"):
                patch.setattr(storage, name, dying(getattr(storage, name)))
            files.sync()
            break
        files.edit(add=[row("clip1", 1), row("clip3", 3)], remove=["clip1", "CLIP2"])
        assert files.sync() == []
        found = {path.name: path.read_bytes() for path in (files.out / "pt").iterdir()}
        assert found == {f"clip{number}.pt": saved(row("", number)) for number in range(4)}
    assert changes >= 8


def test_files_on_an_object_store(s3_bucket, monkeypatch):
    files = PtDataset(f"{s3_bucket}/pt-files", Tasks(), count=4)
    files.sync()
    storage.write_bytes(f"{files.out}/pt/clip1.pt", b"cut")
    files.edit(remove=["clip2"])
    files.sync()
    files.check()
    monkeypatch.setattr(storage, "write_bytes", lambda location, *_, **__: pytest.fail(f"{location} was written"))
    files.sync()


def test_pt_files_follow_the_stored_columns(quick_project, forbid_ray):
    project = quick_project
    project.prepare()
    forbid_ray()
    edited, deleted, *_ = project.rows
    project.prepare(pt="clips")
    project.prepare(pt="shards")
    notes = project.out / "pt" / "notes.txt"
    notes.write_text("mine")
    before = snapshot(project.out / "pt")

    project.rows[edited]["text"] = "edited."
    (project.out / "pt" / f"{deleted}.pt").unlink()
    assert "pt/ lacks 1 of its files" in find_problems(open_dataset(project.out))[0]
    project.prepare()
    after = snapshot(project.out / "pt")
    assert {path.stem for path in after if after[path] != before[path]} == {edited, deleted}
    (listed,) = (torch.load(path, weights_only=True) for path in (project.out / "pt-shards").iterdir())
    assert len(listed) == len(project.rows)
    for item in listed:
        expected = project.expected()[item["id"]]
        for loaded in (item, torch.load(project.out / "pt" / f"{item['id']}.pt", weights_only=True)):
            for name in ("text_tokens", "speech_tokens", "speaker_emb"):
                assert loaded[name].tolist() == expected[name]


def test_pt_files_are_put_right_when_their_notes_are_lost_or_one_is_empty(quick_project):
    project = quick_project
    project.prepare(pt="clips")
    removed, emptied, *_ = project.rows
    (project.out / "pt" / f"{emptied}.pt").write_bytes(b"")
    project.prepare()
    assert len(torch.load(project.out / "pt" / f"{emptied}.pt", weights_only=True)) == 4
    shutil.rmtree(project.out / ".ttsray")
    del project.rows[removed]
    project.prepare()
    assert {path.stem for path in (project.out / "pt").iterdir()} == set(project.rows)

    (project.out / "pt-shards").mkdir()
    (project.out / "pt-shards" / "mine.pt").write_text("mine")
    with pytest.raises(ttsray.UsageError, match="did not write"):
        project.prepare(pt="shards")
    shutil.rmtree(project.out / "data")
    project.rows = {emptied: project.rows[emptied]}
    assert "10 to remove" in str(project.prepare(dry_run=True))
    with pytest.raises(ttsray.TtsrayError, match="10 of the 11 rows"):
        project.prepare()
