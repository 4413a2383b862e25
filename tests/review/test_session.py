"""What the page lists and saves, without a server."""

import shlex
from pathlib import Path

import pytest

from tests.review.serving import saved, write_clips
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.review.edits import Conflict
from ttsray.review.session import Session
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


def test_the_worst_can_be_heard_first(tmp_path):
    scores = {0: (3.0, 0.1), 1: (None, 0.9), 2: (1.5, None), 3: (float("nan"), 0.0), 4: (2.0, 0.5)}
    changes = {number: dict(zip(("quality", "second_voice"), pair, strict=True)) for number, pair in scores.items()}
    session = Session(str(write_clips(tmp_path, changes, count=5)))
    assert listed(session, sort="quality")[:3] == [2, 4, 0]
    assert listed(session, sort="-second_voice") == [1, 4, 0, 3, 2]
    assert session.clips(["c03"])[0]["scores"] == {"second_voice": 0.0}


@pytest.mark.parametrize(
    ("text", "typed"),
    [("Beauty’s rose", "beauty's"), ("beauty's", "beauty’s"), ("“Well—yes”", '"well-yes"'), ("Cafe\u0301", "CAFÉ")],
)
def test_a_search_finds_what_a_keyboard_writes_otherwise(tmp_path, text, typed):
    session = Session(str(write_clips(tmp_path, {1: {"text": text}}, count=3)))
    session.edit("c02", "text", f"So {text}", None)
    assert listed(session, words=typed) == [1, 2]


def test_a_flag_goes_when_what_it_is_about_is_corrected(out):
    session = Session(str(out))
    text = session.edit("c41", "text", "The cat sat on the roof.", None)["edit"]
    assert [flag["flag"] for flag in session.clips(["c41"])[0]["flags"]] == ["noisy"]
    assert listed(session, flag="wrong_transcript") == [7] and session.status()["wrong"] == 1
    session.move_cut("c41", {"end_s": 41.5}, {})
    assert listed(session, flag="any") == [7, 33] and session.status()["flags"]["any"] == 2
    session.move_cut("c41", {"end_s": None}, {"end_s": "41.5"})
    session.undo(text)
    assert listed(session, flag="wrong_transcript") == [41, 7]


def test_a_text_is_one_line_and_cannot_be_emptied(out):
    session = Session(str(out))
    with pytest.raises(UsageError, match="cannot do without its text"):
        session.edit("c01", "text", " ", None)
    session.edit("c01", "text", "One \r\ntwo\u2028three\tfour.\n", None)
    assert saved(out) == {"c01": {"text": "One two three four."}}


def test_the_speakers_are_counted_as_the_corrections_leave_them(tmp_path):
    session = Session(
        str(write_clips(tmp_path, {number: {"recording": f"r{number // 6}"} for number in range(12)}, 12))
    )
    session.edit("c00", "drop", "yes", None)
    session.move_cut("c01", {"end_s": 4.0}, {})
    session.edit("c02", "speaker", "dora", None)
    found = {speaker["label"]: speaker for speaker in session.speakers()["speakers"]}
    figures = {
        label: [found[label][name] for name in ("duration_s", "clips", "dropped", "recordings")] for label in found
    }
    assert figures == {"ben": [6, 4, 0, 2], "anna": [3, 3, 1, 2], "cleo": [3, 3, 0, 2], "dora": [1, 1, 0, 1]}
    assert list(found) == ["ben", "anna", "cleo", "dora"]
    assert {sample["id"] for sample in found["anna"]["samples"]} == {"c03", "c06", "c09"}
    assert [speaker["label"] for speaker in session.speakers("DOR")["speakers"]] == ["dora"]


def test_undoing_keep_only_leaves_earlier_drops(out):
    session = Session(str(out))
    session.edit("c01", "drop", "yes", None)
    only = session.choose("anna", "only")
    assert only["count"] == 45 and set(saved(out)) == {f"c{number:02}" for number in range(70) if number % 3}
    with pytest.raises(UsageError, match="none would be left"):
        session.choose("ben", "only")
    session.undo(only["edit"])
    assert saved(out) == {"c01": {"drop": "yes"}}


def test_too_many_drops_are_refused_with_the_filter_to_use(out, monkeypatch):
    monkeypatch.setattr("ttsray.review.edits.MOST_DROPPED", 40)
    with pytest.raises(UsageError, match=r"46 clips.*--where speaker=anna"):
        Session(str(out)).choose("anna", "only")
    assert not (out / "corrections.csv").exists()


@pytest.mark.parametrize(
    ("name", "replaces", "near"),
    [
        ("Anna", None, "anna"),
        ("ana", None, "anna"),
        ("Cléo ", None, "cleo"),
        ("celo", "ben", "cleo"),
        ("anna", None, None),
        ("Anna", "anna", None),
        ("dora", None, None),
        ("…", None, None),
    ],
)
def test_a_new_name_that_is_nearly_another(tmp_path, name, replaces, near):
    assert Session(str(write_clips(tmp_path, count=3))).near_name(name, replaces) == near
