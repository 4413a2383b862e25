"""What the page lists and saves, without a server."""

import shlex
from pathlib import Path

import pytest

from tests.review.serving import saved, write_clips
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.review.session import Conflict, Session
from ttsray.store.corrections.file import Edit, read_edits


@pytest.fixture
def out(tmp_path):
    return write_clips(tmp_path)


def listed(session, **filters):
    pages = [session.page(**filters)]
    while pages[-1]["next"]:
        pages.append(session.page(**filters, start=pages[-1]["next"]))
    return [int(clip["id"][1:]) for page in pages for clip in page["clips"]]


def test_flagged_clips_come_first_and_filters_combine(out):
    session = Session(str(out))
    assert listed(session) == [41, 7, 33, *(number for number in range(70) if number not in (41, 7, 33))]
    assert listed(session, flag="any") == [41, 7, 33] and listed(session, flag="noisy") == [33, 41]
    assert listed(session, speaker="anna", words="TONE odd") == [33, *range(3, 33, 6), *range(39, 70, 6)]
    assert listed(session, flag="noisy", speaker="cleo") == listed(session, words="c41") == [41]
    assert listed(session, words=".*") == listed(session, speaker="dora") == listed(session, flag="other") == []


def test_filters_go_by_the_corrected_values_and_paging_skips_nothing(out):
    session = Session(str(out))
    following = session.page(words="even")["next"]
    session.edit("c00", "text", "A new word.", None)
    session.edit("c01", "speaker", "dora", None)
    assert following == "c60" == session.page(words="even", start=following)["clips"][0]["id"]
    assert 0 not in listed(session, words="even") and listed(session, words="new") == [0]
    assert listed(session, speaker="dora") == [1] and listed(session, flag="corrected") == [0, 1]


def test_two_servers_lose_no_edit_and_overwrite_none_unseen(out):
    one, other = Session(str(out)), Session(str(out))
    mine = one.edit("c01", "text", "Mine.", None)["edit"]
    other.edit("c01", "speaker", "dora", None)
    with pytest.raises(Conflict, match="set to “Mine"):
        other.edit("c01", "text", "Theirs.", None)
    other.edit("c01", "text", "Theirs.", "Mine.")
    with pytest.raises(Conflict, match="nothing was undone"):
        one.undo(mine)
    assert saved(out) == {"c01": {"text": "Theirs.", "speaker": "dora"}}


def test_undoing_a_merge_gives_each_clip_its_own_label_back(out):
    session = Session(str(out))
    session.edit("c00", "speaker", "ben", None)
    merge = session.merge("ben", "cleo")
    assert saved(out) == {f"c{number:02}": {"speaker": "cleo"} for number in (0, *range(1, 70, 3))} | {
        "speaker:ben": {"speaker": "cleo"}
    }
    session.edit("c04", "speaker", "dora", "cleo")
    assert session.undo(merge["edit"])["left"] == 1
    assert saved(out) == {"c00": {"speaker": "ben"}, "c04": {"speaker": "dora"}}


def test_edits_that_a_spreadsheet_saved_over_can_be_put_back(out):
    session = Session(str(out))
    session.edit("c01", "text", "Early.", None)
    opened = (out / "corrections.csv").read_bytes()
    session.edit("c02", "text", "Late.", None)
    (out / "corrections.csv").write_bytes(opened + b"c03,,,,x\r\n")
    assert session.status()["lost"] == 1
    session.settle_lost(restore=True)
    assert saved(out) == {"c01": {"text": "Early."}, "c02": {"text": "Late."}, "c03": {"drop": "x"}}


def test_a_file_that_becomes_unreadable_is_named_and_not_written_over(out):
    session = Session(str(out))
    (out / "corrections.csv").write_text("id,drop\nc01,perhaps\n")
    assert "line 2" in session.status()["notes"][0]
    with pytest.raises(UsageError, match="line 2"):
        session.edit("c02", "drop", "yes", None)
    assert saved(out) == {"c01": {"drop": "perhaps"}}


def test_another_file_goes_into_the_command(out):
    mine = str(out.parent / "Ben's $edits.csv")
    (out / "corrections.csv").write_text("id,drop\nc01,x\n")
    status = Session(str(out), mine).status()
    assert shlex.split(status["command"]) == ["ttsray", "update", str(out), "--corrections", mine]
    assert status["flags"]["dropped"] == 1


@pytest.mark.parametrize("name", ["units", "slices"])
def test_a_dataset_of_the_first_release_in_a_bucket(name, s3_bucket):
    folder, out = Path(__file__).parents[1] / "released" / name, f"{s3_bucket}/review-{name}"
    for file in filter(Path.is_file, folder.rglob("*")):
        storage.write_bytes(f"{out}/{file.relative_to(folder)}", file.read_bytes())
    session = Session(out)
    id = session.page()["clips"][0]["id"]
    session.edit(id, "speaker", "dora", None)
    assert list(read_edits([f"{out}/corrections.csv"])) == [Edit(id, "speaker", "dora")]
