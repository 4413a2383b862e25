"""The page shows what the next run gives."""

import pytest

import ttsray
from tests.in_process import run_in_process
from tests.projects import Project
from tests.targets.clip_corpus import prepared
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


def test_a_dropped_clip_of_which_only_the_id_is_left_can_be_brought_back(tmp_path):
    (tmp_path / "mine.csv").write_text("id,drop\nc1,x\n")
    out = prepared(tmp_path, [{}, {}], corrections=tmp_path / "mine.csv")
    session = Session(str(out))
    assert session.command == f"ttsray update {out}"
    with pytest.raises(UsageError, match="no longer says where"):
        session.audio("c1")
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
