"""A correction belongs to the sound that it was made for."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import ttsray
from tests import manual
from tests.in_process import run_in_process
from tests.projects import find_problems, snapshot
from tests.speech_models import SAMPLE
from tests.talks import Sentences, Talks, words
from ttsray.audio import decode
from ttsray.review.session import Session
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset

FIRST, SECOND, THIRD = "0000015_0000145", "0000155_0000285", "0000295_0000425"


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    run_in_process(monkeypatch)


@pytest.fixture
def clips(tmp_path):
    """Sentence 1 is corrected, 2 dropped and 3 left alone. No run has seen the corrections."""
    talks = Talks(tmp_path, cut=False)
    for name in ("b/001", "b/002", "b/003"):
        talks.record(name)
    talks.prepare()
    talks.correct("001,Fixed.,,", "002,,,yes")
    return talks


@pytest.fixture
def talk(tmp_path):
    """Six sentences, two to a clip."""
    talks = Talks(tmp_path, cut=True)
    talks.record("b/talk")
    talks.prepare()
    return talks


def reasons(talks):
    return {row["id"]: row["reason"] for row in open_dataset(talks.out).rejected().to_pylist()}


def as_earlier_release(out):
    """It noted nothing of the corrections that it applied."""
    info = json.loads((out / "dataset.json").read_text())
    del info["bindings"], info["has_namesakes"]
    (out / "dataset.json").write_text(json.dumps(info))


@pytest.mark.parametrize("applied", ["not yet", "before", "by an earlier release"])
def test_namesakes_come_and_go_and_no_id_moves(clips, applied):
    if applied != "not yet":
        clips.prepare()
    if applied == "by an earlier release":
        as_earlier_release(clips.out)
    clips.record("a/001"), clips.record("a/002")
    clips.prepare()
    assert clips.column("text") == {(1,): "Fixed.", (3,): "heard 3", (4,): "heard 4", (5,): "heard 5"}
    ids = clips.column("id")
    assert (ids[1,], ids[3,], reasons(clips)) == ("001", "003", {"002": "dropped"})

    clips.delete("b/001"), clips.delete("b/002")
    assert "set aside the corrections of 2 ids" in str(clips.prepare())
    assert clips.column("id") == {sentences: ids[sentences] for sentences in [(3,), (4,), (5,)]}
    assert find_problems(open_dataset(clips.out)) == []


def test_an_id_that_a_correction_names_passes_to_no_other_file(clips):
    clips.rename("b/001", "b/moved")
    clips.record("b/001")
    clips.prepare()
    assert clips.column("text") == {(1,): "Fixed.", (3,): "heard 3", (4,): "heard 4"}
    assert clips.column("id")[4,].startswith("001~")


def test_a_typed_text_stays_with_its_textless_clip(clips):
    clips.textless.add((1,))
    clips.prepare()
    clips.record("a/001")
    clips.rename("b/003", "a/003")
    clips.prepare()
    assert clips.column("text") == {(1,): "Fixed.", (3,): "heard 3", (4,): "heard 4"}
    clips.rename("b/001", "b/moved")
    clips.prepare()
    assert clips.column("text")[1,] == "Fixed."


def test_a_drop_does_not_pass_to_the_copy_that_was_kept(clips):
    clips.write("b/copy", (2,))
    clips.prepare()
    clips.delete("b/002")
    clips.corpus = clips.corpus.rename(f"{clips.corpus}+")
    clips.prepare()
    assert clips.column("id")[2,] == "copy"


def test_replaced_sound_sets_a_correction_aside_until_it_returns_or_is_confirmed(clips):
    clips.record("b/001"), clips.record("b/002")
    for _ in range(2):
        summary = str(clips.prepare())
        assert "audio that has been replaced" in summary and "line 2: '001'" in summary
        assert clips.column("text") == {(3,): "heard 3", (4,): "heard 4", (5,): "heard 5"}
    clips.write("b/001", (1,))
    page = Session(str(clips.out))
    assert page.clips(["002"])[0]["correction"]["drop"] is None
    page.edit("002", "drop", "yes", None)
    assert "set aside" not in str(clips.prepare())
    assert clips.column("text") == {(1,): "Fixed.", (3,): "heard 3"}


def test_speech_that_is_encoded_anew_keeps_its_correction_and_a_trim_stops_the_run(tmp_path):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    corpus.mkdir()
    speech, rate = soundfile.read(SAMPLE / "audio/lj_6.flac")
    soundfile.write(corpus / "a.wav", speech, rate)
    (corpus / "a.txt").write_text("Wrong.")
    ttsray.prepare(corpus, out, "clips", progress=False)

    def text():
        ttsray.update(out, progress=False)
        return open_dataset(out).read()["text"][0].as_py()

    (out / "corrections.csv").write_text("id,text\na,Right.\n")
    assert text() == "Right."
    (corpus / "a.wav").unlink()
    soundfile.write(corpus / "a.mp3", 0.4 * speech, rate)
    assert text() == "Right."
    soundfile.write(corpus / "a.mp3", speech[rate // 2 :], rate)
    with pytest.raises(ttsray.TtsrayError, match="would be lost"):
        text()
    (out / "corrections.csv").write_text("id,text,new_audio\na,Right.,yes\n")
    assert text() == "Right."
    soundfile.write(corpus / "a.mp3", *soundfile.read(SAMPLE / "audio/john_2.flac"))
    assert text() == "Wrong."


def test_a_file_that_cannot_be_read_just_now_keeps_its_corrected_row(clips, monkeypatch):
    clips.prepare()
    clips.write("b/001", (1,))
    with monkeypatch.context() as patch:
        patch.setattr(decode, "reader_of", lambda *_: (_ for _ in ()).throw(OSError(5, "Input/output error")))
        assert "stayed as published" in str(clips.prepare())
    assert clips.column("text")[1,] == "Fixed."
    clips.prepare()
    assert clips.column("text")[1,] == "Fixed."


@pytest.mark.parametrize("per_clip", [1, 3])
def test_corrections_outlast_a_rename_and_new_cuts(talk, per_clip):
    talk.correct(f"talk_{FIRST},Fixed.,,", f"talk_{SECOND},,,yes", f"talk_{THIRD},,cleo,")
    talk.rename("b/talk", "a/renamed")
    talk.settings = [f"audio.per_clip={per_clip}"]
    talk.prepare()
    last = [(5,), (6,)] if per_clip == 1 else [(5, 6)]
    assert talk.column("text") == {(1, 2): "Fixed."} | {sentences: words(sentences) for sentences in last}
    assert talk.column("speaker") == {(1, 2): "anna"} | dict.fromkeys(last, "cleo")
    assert reasons(talk) == {f"renamed_{SECOND}": "dropped"}


def test_a_cut_that_returns_gives_way_to_what_was_corrected_inside_it(talk):
    speakers = [f"talk_{FIRST},,cleo,", f"talk_{SECOND},,cleo,"]
    talk.correct(*speakers)
    talk.settings = ["audio.per_clip=1"]
    talk.prepare()
    ids = talk.column("id")
    talk.correct(*speakers, f"{ids[1,]},,,yes", f"{ids[3,]},,dora,")
    talk.settings = ["audio.per_clip=2"]
    talk.prepare()
    assert talk.column("speaker") == {(2,): "cleo", (3,): "dora", (4,): "cleo", (5, 6): "anna"}


def test_a_dropped_slice_leaves_its_overlapping_neighbours_and_keeps_its_number(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 80_000), 8000)
    (tmp_path / "list.jsonl").write_text('{"audio": "a.wav"}')

    def spans(clip_s):
        settings = ["audio.kind=slices", "audio.sample_rate=8000", "text=null", f"audio.clip_s={clip_s}"]
        ttsray.prepare(tmp_path / "list.jsonl", tmp_path / "out", "clips", settings=settings, progress=False)
        rows = open_dataset(tmp_path / "out").read().to_pylist()
        return {row["id"]: (round(row["start_s"], 2), round(row["end_s"], 2)) for row in rows}

    before = spans(3)
    (tmp_path / "out/corrections.csv").write_text("id,drop\na_00001,yes\n")
    start_s, end_s = before.pop("a_00001")
    assert spans(3) == before
    after = spans(2)
    assert "a_00001" not in after and all(end <= start_s or start >= end_s for start, end in after.values())


def test_trimming_a_corrected_recording_stops_the_run(talk):
    talk.correct(f"talk_{SECOND},,,yes")
    talk.prepare()
    talk.write("b/talk", (2, 3, 4, 5, 6))
    before = snapshot(talk.out / "data")
    assert "would be lost" in str(talk.prepare(dry_run=True))
    with pytest.raises(ttsray.TtsrayError, match=rf"(?s)would be lost.*line 2: 'talk_{SECOND}'.*delete these lines"):
        talk.prepare()
    assert snapshot(talk.out / "data") == before
    talk.correct()
    assert talk.prepare().rows_kept == 3


@pytest.mark.parametrize("cut", [False, True])
def test_a_merge_holds_for_later_recordings_and_can_be_undone(tmp_path, cut):
    talks = Talks(tmp_path, cut=cut)
    talks.record("a/1", 1), talks.record("a/2", 1, "ben")
    talks.prepare()
    page = Session(str(talks.out))
    merge = page.merge("anna", "ben")["edit"]
    talks.record("a/3", 1)
    talks.prepare()
    assert set(talks.column("speaker").values()) == {"ben"}

    page.undo(merge)
    assert page.merge("ben", "cleo")["count"] == 1
    assert page.status()["speakers"] == [("anna", 2), ("cleo", 1)]
    talks.prepare()
    assert talks.column("speaker") == {(1,): "anna", (2,): "anna", (101,): "cleo"}


def test_a_named_file_goes_on_top_of_the_datasets_own(clips, tmp_path):
    (tmp_path / "fixes.csv").write_text("id,text,speaker\n001,Later.,\n003,,cleo\n")
    ttsray.update(clips.out, corrections=tmp_path / "fixes.csv", progress=False)
    assert clips.column("text") == {(1,): "Later.", (3,): "heard 3"} and clips.column("speaker")[3,] == "cleo"

    Session(str(clips.out)).edit("001", "text", "Last.", "Later.")
    (tmp_path / "more.csv").write_text("id,drop\n002,no\n")
    ttsray.update(clips.out, progress=False)
    assert clips.column("text")[1,] == "Last."
    with pytest.raises(ttsray.UsageError, match=r"undo 1 correction .* the speaker of 003"):
        ttsray.update(clips.out, corrections=tmp_path / "more.csv", progress=False)
    (tmp_path / "more.csv").write_text("id,drop,speaker\n002,no,\n003,,dora\n")
    ttsray.update(clips.out, corrections=tmp_path / "more.csv", progress=False)
    assert clips.column("text") == {(1,): "Last.", (2,): "heard 2", (3,): "heard 3"}
    (tmp_path / "more.csv").unlink()
    ttsray.update(clips.out, corrections=tmp_path / "fixes.csv", progress=False)
    assert clips.column("speaker") == {(1,): "anna", (3,): "cleo"}


@pytest.mark.parametrize("state", ["later", "taken back", "earlier release"])
def test_no_reader_passes_over_pending_corrections(clips, tmp_path, capsys, state):
    clips.prepare()
    clips.correct("001,Fixed.,,", *([] if state == "taken back" else ["002,,,yes", "003,,,yes"]))
    if state == "earlier release":
        as_earlier_release(clips.out)
    export = ["ttsray", "export", str(clips.out), "--layout", "ljspeech", "--to", str(tmp_path / "export")]
    with pytest.raises(AssertionError):
        manual.run_command(export)
    assert "Apply them first: ttsray update" in capsys.readouterr().err and not (tmp_path / "export").exists()
    with pytest.raises(ttsray.UsageError, match="Apply them first"):
        ttsray.prepare(clips.out, tmp_path / "next", "clips", progress=False)
    with pytest.raises(ttsray.UsageError, match=r"Apply them first: ttsray update.*\n.*as_published=True"):
        SpeechDataset(clips.out)
    assert [item["id"] for item in SpeechDataset(clips.out, as_published=True)] == ["001", "003"]
    if state == "later":
        clips.prepare()
        manual.run_command(export)


@pytest.mark.filterwarnings("error")
def test_a_copy_without_the_corrections_file_has_nothing_pending(clips, tmp_path):
    clips.prepare()
    copy = shutil.copytree(clips.out, tmp_path / "copy", ignore=shutil.ignore_patterns("corrections.csv"))
    assert len(SpeechDataset(copy)) == 2


def test_a_clips_ends_can_be_moved_and_its_neighbour_gives_way(talk):
    header = "id,text,end_s,start_s"
    talk.correct(f"talk_{FIRST},,2.2,0.15", f"talk_{THIRD},,,3.6", header=header)
    talk.prepare()
    assert talk.column("text") == {sentences: words(sentences) for sentences in [(1, 2, 3), (4,), (6,)]}
    assert talk.column("id")[1, 2, 3] == f"talk_{FIRST}"
    talk.correct(f"talk_{FIRST},Fixed.,2.2,", f"talk_{THIRD},,1,3.6", header=header)
    talk.prepare()
    assert talk.column("text") == {(1, 2, 3): "Fixed.", (4,): "heard 4"}
    assert reasons(talk) == {f"talk_{THIRD}": "malformed_row"}
    talk.correct(f"talk_{FIRST},Fixed.,,", header=header)
    talk.prepare()
    assert talk.column("text") == {(1, 2): "Fixed.", (3, 4): "heard 3 4", (5, 6): "heard 5 6"}


def test_a_whole_clip_can_be_trimmed_or_let_in(tmp_path):
    talks = Talks(tmp_path, cut=False)
    talks.record("a/long", 3), talks.record("a/longer", 4), talks.record("a/short")
    talks.settings = ["audio.max_duration_s=2"]
    assert talks.prepare().rejected_by_reason == {"too_long": 2}
    talks.correct("long,,,no", 'longer,"0,8",2.2,', "short,,9,", header="id,start_s,end_s,drop")
    talks.prepare()
    assert talks.column("id") == {(1, 2, 3): "long", (5, 6): "longer"} and reasons(talks) == {"short": "span_past_end"}
    talks.correct()
    assert talks.prepare().rejected_by_reason == {"too_long": 2}


def test_drop_no_lets_in_a_rejected_clip_that_is_given_a_text(talk):
    talk.settings = ["text.unwritten=3"]
    talk.prepare()
    for line, is_kept in [(",,no", False), ("Said.,,no", True), ("Said.,,", False)]:
        talk.correct(f"talk_{SECOND},{line}")
        assert talk.prepare().rows_encoded == 0
        assert talk.column("text").get((3, 4)) == ("Said." if is_kept else None)


def test_a_later_rule_about_texts_spares_a_proofread_clip_and_none_that_only_says_no(talk):
    talk.correct(f"talk_{SECOND},,,no", f"talk_{THIRD},Said.,,")
    talk.settings = ["text.unwritten=3"]
    assert talk.prepare().rejected_by_reason == {"text_mismatch": 1}
    talk.settings = ["text.unwritten=5"]
    talk.prepare()
    assert talk.column("text")[5, 6] == "Said."
    talk.correct()
    assert talk.prepare().rejected_by_reason == {"empty_text": 1}


def test_renaming_a_clip_that_an_earlier_release_dropped_stops_the_run(clips):
    clips.prepare()
    as_earlier_release(clips.out)
    clips.rename("b/002", "b/renamed")
    with pytest.raises(ttsray.TtsrayError, match="would be lost"):
        clips.prepare()


def test_the_datasets_own_file_may_be_named_through_a_link(clips, tmp_path):
    (tmp_path / "link.csv").symlink_to(clips.out / "corrections.csv")
    clips.prepare(corrections=tmp_path / "link.csv")
    Session(str(clips.out)).edit("001", "text", "Later.", "Fixed.")
    assert "Later." in (tmp_path / "link.csv").read_text()


def test_a_trim_before_any_run_has_read_the_correction_stops_the_run_too(talk):
    talk.correct(f"talk_{SECOND},,,yes")
    talk.write("b/talk", (2, 3, 4, 5, 6))
    with pytest.raises(ttsray.TtsrayError, match="would be lost"):
        talk.prepare()


def speech(*names):
    parts = [soundfile.read(SAMPLE / f"audio/{name}.flac") for name in names]
    return np.concatenate([samples for samples, _ in parts]), parts[0][1]


class Spoken:
    """Real speech, in which one clip of the file a is dropped. With ``cut``, that file is a recording."""

    def __init__(self, folder, cut):
        self.corpus, self.out = folder / "corpus", folder / "out"
        self.corpus.mkdir()
        self.samples, self.rate = speech(
            *(f"lj_{number}" for number in (range(1, 9) if cut else [6])), *["cori_6"] * cut
        )
        self.write("a.wav", self.samples, "Dropped.")
        self.write("b.wav", speech("cori_1")[0], "Kept.")
        settings = ["audio.kind=slices", "audio.sample_rate=16000", "text=null"] if cut else []
        ttsray.prepare(self.corpus, self.out, "clips", settings=settings, progress=False)
        (self.out / "corrections.csv").write_text(f"id,drop\n{'a_00003' if cut else 'a'},yes\n")

    def write(self, name, samples, text):
        soundfile.write(self.corpus / name, samples, self.rate)
        (self.corpus / name).with_suffix(".txt").write_text(text)

    def replace(self, name, samples, text="Dropped."):
        for old in self.corpus.glob("a.*"):
            old.unlink()
        self.write(name, samples, text)

    def update(self):
        """Returns how many clips are dropped."""
        return ttsray.update(self.out, allow_shrink=True, progress=False).rejected_by_reason.get("dropped", 0)


@pytest.mark.parametrize("cut", [False, True])
def test_a_drop_follows_a_file_that_is_renamed_and_converted(tmp_path, cut):
    spoken = Spoken(tmp_path, cut)
    spoken.update()
    spoken.replace("new.mp3", np.pad(0.5 * spoken.samples, (500, 500)))
    assert [spoken.update(), spoken.update()] == [1, 1]


@pytest.mark.parametrize("cut", [False, True])
def test_a_file_that_is_renamed_and_shifted_stops_the_run(tmp_path, cut):
    spoken = Spoken(tmp_path, cut)
    spoken.update()
    intro = np.resize(speech("john_1")[0], 55 * spoken.rate) if cut else []
    spoken.replace("new.flac", np.concatenate([intro, 0.3 * spoken.samples[spoken.rate // 2 :]]))
    with pytest.raises(ttsray.TtsrayError, match=r"(?s)would be lost.*line 2: .* \(now in 'new'\)"):
        spoken.update()
    (spoken.out / "corrections.csv").write_text("id,drop\nnew,yes\n")
    assert spoken.update() >= 1


@pytest.mark.parametrize("cut", [False, True])
def test_a_conversion_before_any_run_has_read_the_correction_stops_the_run(tmp_path, cut):
    spoken = Spoken(tmp_path, cut)
    spoken.replace("new.flac", 0.5 * spoken.samples)
    with pytest.raises(ttsray.TtsrayError, match="would be lost"):
        spoken.update()


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("cut", [False, True])
def test_deleting_a_corrected_file_and_adding_another_stops_nothing(tmp_path, cut, is_read):
    spoken = Spoken(tmp_path, cut)
    if is_read:
        spoken.update()
    other = speech("lj_7", "john_6", "john_4")[0]
    spoken.replace("new.wav", other if cut else other[: len(spoken.samples)], "Other.")
    assert spoken.update() == 0


def test_corrections_hold_for_a_dataset_in_a_bucket(clips, s3_bucket):
    out = f"{s3_bucket}/corrected"
    ttsray.prepare(clips.corpus / "b/list.jsonl", out, "clips", progress=False)
    Session(out).edit("002", "drop", "yes", None)
    with pytest.raises(ttsray.UsageError, match="Apply them first"):
        SpeechDataset(out)
    ttsray.update(out, progress=False)
    clips.rename("b/002", "b/moved")
    manifest = clips.corpus / "b/list.jsonl"
    manifest.write_text(manifest.read_text().replace("002", "moved"))
    ttsray.update(out, progress=False)
    assert [item["id"] for item in SpeechDataset(out)] == ["001", "003"]


class SentencesByChannel(Sentences):
    def load(self, files, device):
        find = super().load(files, device)

        def cuts(ref, header):
            found = [(side, cut) for side in (0, 1) for cut in find(ref._replace(channel=side), header)]
            return [cut._replace(channel=side, name=f"{cut.name}_ch{side}") for side, cut in found]

        return cuts


def test_a_correction_holds_for_its_own_channel_through_a_rename_and_new_cuts(tmp_path):
    def texts():
        talks.prepare()
        return {row["text"]: row["speaker"] for row in open_dataset(talks.out).read().to_pylist()}

    talks = Talks(tmp_path, cut=True)
    talks.recipe.write_text(talks.recipe.read_text().replace("tests.talks:Sentences", f"{__name__}:SentencesByChannel"))
    talks.record("b/call", 4), talks.record("b/other", 4, "ben")
    sides = [soundfile.read(talks.path(name))[0] for name in ("b/call", "b/other")]
    soundfile.write(talks.path("b/call"), np.stack(sides, axis=1), 8000, subtype="FLOAT")
    talks.delete("b/other")
    talks.prepare()
    talks.correct(f"call_{FIRST}_ch0,,,yes", f"call_{SECOND}_ch0,,cleo,", f"call_{SECOND}_ch1,Fixed.,,")
    assert texts() == {"heard 3 4": "cleo", "heard 101 102": "ben", "Fixed.": "ben"}
    talks.rename("b/call", "a/renamed")
    talks.settings = ["audio.per_clip=1"]
    assert texts() == {"heard 3": "cleo", "heard 4": "cleo", "heard 101": "ben", "heard 102": "ben", "Fixed.": "ben"}
