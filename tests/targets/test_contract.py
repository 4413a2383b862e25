"""What every export guarantees, shown on two layouts of clips and on each layout that copies stored columns."""

import json
import os
import shutil
from typing import NamedTuple

import pytest

from tests.projects import snapshot
from tests.rvc_datasets import write_content_model
from tests.targets.clip_corpus import export, prepared
from tests.targets.exporting import ttts_dataset, voice_dataset
from tests.token_data import token_row, write_tokens
from ttsray.core import database
from ttsray.targets.export import folder, record
from ttsray.targets.export.guards import alone_in

pytestmark = pytest.mark.usefixtures("own_cache")


class Case(NamedTuple):
    layout: str
    fewer: str
    """A filter that leaves out some rows."""
    edited: str
    """The list, if the layout has one."""


CASES = [
    Case("piper", "id=c1", "metadata.csv"),
    Case("fish", "id=c1", "train/anna/c0.lab"),
    Case("chatterbox", "id=clip00001", "clip00001.pt"),
    Case("ttts", "duration_s=2", "data.jsonl"),
    Case("rvc", "speaker=ben", "filelist.txt"),
    Case("applio", "speaker=ben", "filelist.txt"),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.layout)
without_clips = pytest.mark.parametrize("case", CASES[2:], ids=lambda case: case.layout)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """By layout."""
    root = tmp_path_factory.mktemp("datasets")
    (root / "model").mkdir()
    write_content_model(root / "model")
    voice = voice_dataset(root / "voice", root / "model").location
    speech = {"recipe": {"name": "test", "speech": {"kind": "s3"}}}
    parts = {"speech": {"fingerprint": "", "columns": ["speech_tokens"], "facts": {"tokenizer_len": 9}}}
    tokens = write_tokens(root / "tokens", [token_row(number) for number in range(9)], **speech, parts=parts)
    return {
        **dict.fromkeys(["piper", "fish"], prepared(root, [{}] * 3)),
        "chatterbox": tokens.location,
        "ttts": ttts_dataset(root / "ttts").location,
        "rvc": voice,
        "applio": voice,
    }


@pytest.fixture
def to(tmp_path):
    return tmp_path / "to"


@pytest.fixture
def run(datasets, case, to):
    return lambda *options, status=0: export(datasets[case.layout], case.layout, to, *options, status=status)


def visible(to):
    paths = (path for path in to.rglob("*") if not path.name.startswith(".ttsray"))
    return {str(path.relative_to(to)): path.is_file() and path.read_bytes() for path in paths}


def as_the_last_release_left_it(to):
    """It wrote the same files, and recorded only their names."""
    for name in (".ttsray_written", ".ttsray_dataset"):
        (to / name).unlink()


def edit(path):
    path.write_text("corrected")
    later = path.stat().st_mtime + 600
    os.utime(path, (later, later))


@every_case
def test_an_unchanged_export_writes_nothing(run, to):
    run()
    before = snapshot(to)
    assert "Files: 0 written" in run()
    assert snapshot(to) == before


@every_case
def test_a_second_export_is_refused_while_one_is_writing(run, to):
    with alone_in(to):
        assert "Another export" in run(status=2)
        assert not os.listdir(to)


@every_case
def test_an_edited_file_is_kept(run, to, case):
    run()
    fresh = visible(to)
    (to / case.edited).write_text("corrected")
    assert "Kept 1 file that had been edited" in run()
    assert visible(to) == fresh | {f"{case.edited}.edited": b"corrected"}


@every_case
def test_an_interrupted_export_leaves_no_trace_once_repeated(run, to, case, monkeypatch):
    run("--where", case.fewer)
    fewer = visible(to)

    def fill_up(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(folder.Memo, "add", fill_up)
        patch.setattr(folder, "remove_temporary_files", lambda _: None)  # as after a kill
        run(status=1)
    assert list(to.rglob("*.partial"))
    assert "edited" not in run("--where", case.fewer).replace(str(to), "")
    assert visible(to) == fewer


@every_case
def test_rows_may_come_in_many_batches(run, to, monkeypatch):
    run()
    at_once = visible(to)
    shutil.rmtree(to)
    monkeypatch.setattr(database, "GROUP_ROWS", 2)
    monkeypatch.setattr(record, "_SMALL_BYTES", 0)
    run()
    assert visible(to) == at_once
    assert "Files: 0 written" in run()


@every_case
def test_another_dataset_is_refused_and_a_moved_one_is_not(run, to, case, datasets, tmp_path):
    run()
    before = snapshot(to)
    other = "chatterbox" if case.layout in ("piper", "fish") else "piper"
    assert "another dataset" in export(datasets[other], other, to, status=2)
    assert snapshot(to) == before
    moved = shutil.copytree(datasets[case.layout], tmp_path / "moved")
    assert "Files: 0 written" in export(moved, case.layout, to)


@without_clips
@pytest.mark.parametrize("is_old", [False, True])
def test_another_layout_replaces_an_untouched_export(run, to, datasets, tmp_path, is_old):
    run()
    (to / ".ttsray_dataset").unlink()
    if is_old:
        (to / ".ttsray_written").unlink()
    assert "Kept" not in export(datasets["piper"], "piper", to)
    export(datasets["piper"], "piper", tmp_path / "fresh")
    trainers_own = {"config.json", "model_info.json"}
    assert visible(to).keys() - trainers_own == visible(tmp_path / "fresh").keys()


@without_clips
def test_a_folder_of_the_last_release_is_taken_over(run, to, case):
    run("--where", case.fewer)
    fewer = visible(to)
    run()
    as_the_last_release_left_it(to)
    assert "Kept" not in run("--where", case.fewer)
    assert visible(to) == fewer


@without_clips
def test_an_edit_in_a_folder_of_the_last_release_is_kept(run, to, case):
    run()
    fresh = visible(to)
    as_the_last_release_left_it(to)
    edit(to / case.edited)
    assert "Kept 1 file" in run()
    assert visible(to) == fresh | {f"{case.edited}.edited": b"corrected"}


@pytest.mark.parametrize("case", [CASES[3]])
def test_an_old_list_whose_time_hides_an_edit_is_not_lost(run, to, case):
    run()
    as_the_last_release_left_it(to)
    edit(to / case.edited)
    os.utime(to / case.edited, (5, 5))
    run()
    assert (to / ".ttsray_old_data.jsonl").read_text() == "corrected"


def test_the_record_is_plain_json(tmp_path):
    record.write_record(tmp_path, {"speakers": [], "clips": [("a", "é"), ("b", "c")], "files": iter("xy")})
    fields = {"speakers": [], "clips": {"a": "é", "b": "c"}, "files": ["x", "y"]}
    assert (tmp_path / record.RECORD_NAME).read_text() == json.dumps(fields, indent=2) + "\n"
