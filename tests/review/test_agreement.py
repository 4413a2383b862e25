"""The page shows what the next run gives."""

import pytest

import ttsray
from tests.in_process import run_in_process
from tests.projects import Project
from tests.talks import Sentences, Talks, sentences_in
from tests.targets.clip_corpus import prepared
from ttsray.audio.decode import decode
from ttsray.core.errors import UsageError
from ttsray.review.session import Session
from ttsray.steps import Audio, Column, Step
from ttsray.store.dataset import open_dataset


class ModelSegmenter(Step):
    """Like ``transcribe``'s steps, it makes the text and the speaker."""

    runs_on = "cpu"

    def inputs(self):
        return [Audio(16_000)]

    def outputs(self):
        return [Column("text", "string"), Column("speaker", "string")]

    def load(self, files, device):
        return lambda batch: {"text": ["Heard."] * len(batch["audio"]), "speaker": ["voice"] * len(batch["audio"])}


class NewVoiceEachClip(Sentences):
    def is_one_voice(self, notes):
        return False


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    run_in_process(monkeypatch)


def shown(session):
    clips = session.page()["clips"]
    return {clip["id"]: (clip["text"], clip["speaker"]) for clip in clips if clip["correction"]["drop"] != "yes"}


def agreed(session, out):
    """The rows, which must be the same on the page before a run, in the dataset, and on the page after it."""
    before = shown(session)
    assert ttsray.update(out, progress=False).rows_encoded == 0
    rows = {row["id"]: (row["text"], row["speaker"]) for row in open_dataset(out).read().to_pylist()}
    assert before == rows == shown(session)
    return rows


def test_a_dropped_clip_can_be_heard_and_brought_back_after_a_run(tmp_path):
    project = Project(tmp_path, clips=3, on_device=False)
    project.prepare()
    session = Session(str(project.out))
    session.edit("clip4001", "drop", "yes", None)
    assert list(agreed(session, project.out)) == ["clip4000", "clip4002"]

    session = Session(str(project.out))
    (clip,) = session.page(flag="dropped")["clips"]
    assert clip["has_left"] and session.audio(clip["id"]).location == str(project.audio("clip4001"))
    session.edit("clip4001", "drop", None, "yes")
    assert agreed(session, project.out)["clip4001"] == ("text 4001.", "anna")


def test_a_clip_that_was_dropped_before_any_run_kept_it_can_be_heard_and_brought_back(tmp_path):
    (tmp_path / "mine.csv").write_text("id,drop\nc1,x\n")
    out = prepared(tmp_path, [{}, {}], corrections=tmp_path / "mine.csv")
    session = Session(str(out))
    assert session.command == f"ttsray update {out}"
    assert len(decode(session.audio("c1"))[0]) > 0
    assert open_dataset(out).rejected()["text"].to_pylist() == [None]
    session.edit("c1", "drop", None, "yes")
    assert ttsray.update(out, progress=False).rows_kept == 2


def test_ids_without_their_zeros(tmp_path):
    out = prepared(tmp_path, [{"id": id} for id in ("0042", "007", "07", "05", "009")])
    (out / "corrections.csv").write_text("id,text,drop\n42,Short.,\n7,Unclear.,\n0005,Long.,\n9,,x\n009,,no\n")
    session = Session(str(out))
    texts = {id: text for id, (text, _) in agreed(session, out).items() if not text.startswith("Tone")}
    assert texts == {"0042": "Short."} and "009" not in shown(session)
    session.edit("0042", "text", "Whole.", "Short.")
    session.edit("009", "drop", None, "yes")
    assert ttsray.update(out, progress=False).rows_kept == 5 and agreed(session, out)["0042"][0] == "Whole."
    session.edit("0042", "text", None, "Whole.")
    assert agreed(session, out)["0042"][0].startswith("Tone")


def test_labels_that_steps_make_and_corrections_of_whole_recordings(tmp_path):
    settings = ["audio.kind=slices", f"text.kind={__name__}:ModelSegmenter"]
    out = prepared(tmp_path, [{"id": id} for id in ("01", "02", "03")], settings=settings)
    session = Session(str(out))
    first, second, third = shown(session)
    (out / "corrections.csv").write_text("id,speaker,drop\n1,anna,\n02,ben,\n03,,x\n")
    session.edit(second, "speaker", "cleo", "ben")
    edit = session.edit(first, "text", "Said.", None)["edit"]
    assert agreed(session, out) == {first: ("Said.", "anna"), second: ("Heard.", "cleo")}

    with pytest.raises(UsageError, match="whole recording “03”"):
        session.edit(third, "drop", None, "yes")
    assert not session.undo(edit)["is_pending"]
    assert agreed(session, out)[first] == ("Heard.", "anna")
    (out / "corrections.csv").unlink()
    assert set(agreed(session, out).values()) == {("Heard.", "voice")}


def heard(session, id):
    return sentences_in(decode(session.audio(id))[0])


def kept(talks):
    talks.prepare()
    return talks.column("text")


@pytest.mark.parametrize("cut", [False, True])
def test_a_dropped_duplicate_keeps_its_sound_text_and_speaker(tmp_path, cut):
    talks = Talks(tmp_path, cut=cut)
    talks.write("a/copy", talks.record("a/first", 1))
    talks.prepare()
    session = Session(str(talks.out))
    id = session.page(words="copy")["clips"][0]["id"]
    session.edit(id, "drop", "yes", None)
    talks.prepare()
    (clip,) = session.page(flag="dropped")["clips"]
    assert (clip["text"], clip["speaker"], heard(session, id)) == ("heard 1", "anna", (1,))


def test_whole_files_that_were_rejected_can_be_heard_and_let_in(tmp_path):
    talks = Talks(tmp_path, cut=False)
    (
        talks.record("a/short"),
        talks.record("a/long", 3),
        talks.textless.add(talks.record("a/bare")),
        talks.record("a/gone"),
    )
    talks.path("a/gone").unlink()
    talks.settings = ["audio.max_duration_s=2"]
    talks.prepare()
    session = Session(str(talks.out))
    assert session.status()["reasons"] == {"too_long": 1, "empty_text": 1, "audio_missing": 1}
    assert (heard(session, "long"), heard(session, "bare")) == ((2, 3, 4), (5,))
    for id, refusal in [("bare", "Type what is said"), ("gone", "Only a clip that a rule")]:
        with pytest.raises(UsageError, match=refusal):
            session.let_in(id, None, {})
    session.let_in("long", None, {})
    session.let_in("bare", "Typed.", {})
    expected = {"short": ("heard 1", "anna"), "long": ("heard 2 3 4", "anna"), "bare": ("Typed.", "anna")}
    assert shown(session) == expected
    assert kept(talks) == {(1,): "heard 1", (2, 3, 4): "heard 2 3 4", (5,): "Typed."}
    assert shown(session) == expected


def test_a_clip_can_be_let_in_dropped_and_let_in_again(tmp_path):
    talks = Talks(tmp_path, cut=True)
    talks.record("a/talk", 4)
    talks.settings = ["text.unwritten=3"]
    talks.prepare()
    session = Session(str(talks.out))
    (clip,) = session.page(reason="text_mismatch")["clips"]
    assert clip["rejection"]["needs_text"]
    session.let_in(clip["id"], "Said.", {})
    assert shown(session)[clip["id"]][0] == kept(talks)[3, 4] == "Said."
    session.edit(clip["id"], "drop", "yes", "no")
    assert clip["id"] not in shown(session) and (3, 4) not in kept(talks)
    session.edit(clip["id"], "drop", None, "yes")
    assert shown(session)[clip["id"]][0] == kept(talks)[3, 4] == "Said."


def test_a_clip_that_a_run_keeps_out_all_the_same_is_shown_as_rejected(tmp_path):
    talks = Talks(tmp_path, cut=True)
    talks.record("a/talk", 4)
    talks.settings = ["text.unwritten=3"]
    talks.prepare()
    talks.correct("talk_0000155_0000285,,,no")
    talks.prepare()
    assert list(agreed(Session(str(talks.out)), talks.out)) == ["talk_0000015_0000145"]


@pytest.mark.parametrize("cut", [False, True])
def test_a_moved_cut_is_played_as_the_run_will_cut_it_and_can_be_taken_back(tmp_path, cut):
    talks = Talks(tmp_path, cut=cut)
    talks.record("a/talk", 2)
    talks.prepare()
    session = Session(str(talks.out))
    (id,) = shown(session)
    edit = session.move_cut(id, {"start_s": 0.8}, {})["edit"]
    assert heard(session, id) == (2,) and list(kept(talks)) == [(2,)]
    is_pending = session.undo(edit)["is_pending"]
    assert (heard(session, id), is_pending) == (((1, 2), False) if cut else ((2,), True))
    assert list(kept(talks)) == [(1, 2)]


def test_a_cut_that_reaches_another_voice_stays_only_at_the_users_word(tmp_path):
    talks = Talks(tmp_path, cut=True)
    talks.record("a/talk", 6)
    talks.settings = [f"audio.kind={__name__}:NewVoiceEachClip"]
    talks.prepare()
    session = Session(str(talks.out))
    first, _, last = shown(session)
    assert [other["start_s"] for other in session.surroundings(first)["neighbours"]] == [1.55, 2.95]
    session.move_cut(first, {"end_s": 2.2}, {}, overrules=True)
    session.move_cut(last, {"start_s": 2.25}, {})
    assert list(kept(talks)) == [(1, 2, 3)]
    session.let_in(last, "Said.", {})
    assert list(kept(talks)) == [(1, 2, 3), (4, 5, 6)]
