"""Which language each clip is recognised in. A stand-in for Whisper knows the demo's clips, and guesses as told."""

import json
import shutil

import numpy as np
import pytest

import ttsray
from tests.in_process import run_in_process, use_tiny_blocks, use_tiny_tables
from tests.projects import find_problems, snapshot
from tests.recordings import TEXTS, record
from tests.speech_models import SAMPLE, sample_clips
from tests.whisper_models import LANGUAGE_TOKENS, random_whisper
from ttsray.nets.whisper import Decoded
from ttsray.run import run
from ttsray.steps.recognition.model import WhisperModel
from ttsray.store.dataset import open_dataset

OTHER_MODELS_OFF = ["quality=null", "words=null"]
GERMAN = "Niemand konnte erklären, warum es in der Küche nach Orangen roch und warum die Fenster offen standen."


class StandIn:
    """It writes a clip's sentence, or in a wrong language "Garbage." ``recognised`` lists the clips and languages."""

    def __init__(self):
        self.guesses, self.spoken, self.recognised = {}, {}, []

    def language_probabilities(self, waves):
        guesses = [self.guesses.get(name_of(wave), {"en": 0.98}) for wave in waves]
        return np.array([[own.get(code, 0) for code in LANGUAGE_TOKENS] for own in guesses])

    def recognise(self, waves, tokens):
        codes, decoded = list(LANGUAGE_TOKENS), []
        for wave, token, row in zip(waves, tokens, self.language_probabilities(waves), strict=True):
            name, token = name_of(wave), token or LANGUAGE_TOKENS[codes[row.argmax()]]
            code = codes[list(LANGUAGE_TOKENS.values()).index(token)]
            self.recognised.append((name, code))
            is_right = code == self.spoken.get(name, "en")
            decoded.append(Decoded([int(name[-1]) if is_right else 0], token, -0.2, 0.01, True))
        return decoded

    def take_recognised(self):
        recognised, self.recognised = self.recognised, []
        return sorted(recognised)


def name_of(wave):
    """The demo's clip whose loudest moment the wave holds."""

    def likeness(key):
        clip = sample_clips()[key]
        ours, theirs = (one[np.abs(one).argmax() :][:400] for one in (wave, clip))
        return ours @ theirs / np.linalg.norm(theirs) if len(ours) == len(theirs) else 0

    return "_".join(max(sample_clips(), key=likeness))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random_whisper(folder := tmp_path_factory.mktemp("whisper"), multilingual=True)
    pieces = ["Garbage.", *(text.replace(" ", "Ġ") for text in TEXTS), *map(str, range(9, 200))]
    (folder / "vocab.json").write_text(json.dumps({piece: token for token, piece in enumerate(pieces)}))
    return folder


@pytest.fixture
def whisper(monkeypatch):
    run_in_process(monkeypatch)
    stand_in = StandIn()
    monkeypatch.setattr(WhisperModel, "load", lambda *_: stand_in)
    return stand_in


def column(out, name):
    dataset = open_dataset(out)
    assert find_problems(dataset) == []
    return dataset.read(["id", name]).sort_by("id")[name].to_pylist()


def check(folder, model, rows):
    """A row is a clip's name, and what differs from the demo's manifest. No row has a language unless it says so."""
    lines = [
        {"audio": f"{SAMPLE}/audio/{name}.flac", "text": TEXTS[int(name[-1]) - 1], "language": None} | changes
        for name, changes in rows.items()
    ]
    (folder / "list.jsonl").write_text("\n".join(map(json.dumps, lines)))
    options = {"check_transcripts": True, "settings": [f"asr.model={model}"], "progress": False}
    return ttsray.prepare(folder / "list.jsonl", folder / "out", "clips", **options)


def test_a_short_clip_has_the_language_of_its_sources_texts(tmp_path, model, whisper, monkeypatch):
    use_tiny_blocks(monkeypatch, spread=True)
    use_tiny_tables(monkeypatch)
    whisper.guesses["lj_1"] = {"de": 0.95}
    check(tmp_path, model, {f"{voice}_{number}": {} for voice in ("lj", "john") for number in range(1, 6)})
    assert column(tmp_path / "out", "asr_language") == ["en"] * 10
    assert column(tmp_path / "out", "transcript_fault") == [None] * 10
    assert column(tmp_path / "out", "language") == [None] * 10


def test_a_label_and_a_clear_text_come_before_the_source(tmp_path, model, whisper):
    rows = {"lj_1": {"language": "Chinese"}, "lj_2": {"text": GERMAN}} | {f"lj_{n}": {} for n in range(3, 7)}
    check(tmp_path, model, rows)
    assert column(tmp_path / "out", "asr_language") == ["zh", "de", "en", "en", "en", "en"]


def test_in_a_source_of_two_languages_a_short_clip_whose_text_tells_nothing_is_not_flagged(tmp_path, model, whisper):
    whisper.guesses["lj_1"] = {"zh": 0.95}
    rows = {f"john_{n}": {"text": f"{GERMAN} {n}"} for n in range(2, 5)} | {f"lj_{n}": {} for n in range(2, 5)}
    check(tmp_path, model, rows | {"lj_1": {"text": "OK."}})
    assert column(tmp_path / "out", "asr_language") == ["de", "de", "de", "zh", "en", "en", "en"]
    assert column(tmp_path / "out", "cer")[3:] == [None, 0, 0, 0]
    assert column(tmp_path / "out", "transcript_fault")[3:] == [None] * 4


def test_a_text_that_tells_nothing_has_its_speakers_language(tmp_path, model, whisper):
    rows = {f"john_{n}": {"speaker": "john", "text": f"{GERMAN} {n}"} for n in range(2, 6)}
    rows |= {f"lj_{n}": {"speaker": "lj"} for n in range(2, 7)}
    check(tmp_path, model, rows | {f"{voice}_1": {"speaker": voice, "text": "1455."} for voice in ("john", "lj")})
    assert column(tmp_path / "out", "asr_language") == ["de"] * 5 + ["en"] * 6


def test_only_the_clips_that_were_heard_in_a_wrong_language_are_recognised_again(tmp_path, model, whisper, monkeypatch):
    whisper.guesses["lj_4"] = {"de": 0.95}
    rows = {f"lj_{number}": {} for number in range(3, 7)} | {"lj_7": {"language": "en-US"}}
    with monkeypatch.context() as as_before:  # when Whisper read the label alone
        as_before.setattr("ttsray.steps.recognition.whisper.LANGUAGE_CODE", "language")
        as_before.setattr("ttsray.steps.recognition.compare.LANGUAGE_CODE", "language")
        check(tmp_path, model, rows)
    assert "_language" not in open_dataset(tmp_path / "out").schema().names
    assert column(tmp_path / "out", "transcript_fault") == [None, "other words are spoken", None, None, None]

    whisper.take_recognised()
    assert ttsray.update(tmp_path / "out", progress=False).rows_encoded == 1
    assert whisper.take_recognised() == [("lj_4", "en")]
    assert column(tmp_path / "out", "transcript_fault") == [None] * 5


def test_a_transcript_in_a_language_that_whisper_lacks_is_unchecked_and_not_flagged(tmp_path, model, whisper):
    whisper.spoken["lj_3"] = "kab"
    summary = check(tmp_path, model, {"lj_3": {"language": "kab"}, "lj_4": {}})
    assert "knows no language 'kab'" in str(summary)
    assert column(tmp_path / "out", "transcript_fault") == [None, None]
    assert column(tmp_path / "out", "cer") == [None, 0]


def transcribe(folder, model, *settings):
    settings = [f"asr.model={model}", "audio.max_duration_s=6", *OTHER_MODELS_OFF, *settings]
    return ttsray.prepare(folder / "talks", folder / "out", "transcribe", settings=settings, progress=False)


@pytest.fixture
def mixed(tmp_path, whisper):
    """English, of which one clip sounds a little like German; then two clips of Mandarin."""
    record(tmp_path / "talks/talk.wav", "lj_3", "lj_4", "lj_6", "john_4", "john_6")
    whisper.guesses["lj_4"] = {"de": 0.6, "en": 0.3}
    whisper.guesses |= {"john_4": {"zh": 0.97}, "john_6": {"zh": 0.97}}
    whisper.spoken |= dict.fromkeys(["john_4", "john_6"], "zh")
    return tmp_path


@pytest.mark.download
def test_each_clip_of_a_mixed_recording_is_in_its_own_language_and_stays_so(mixed, model, whisper):
    out = mixed / "out"
    assert "several languages: 13 s English, 10 s Chinese" in str(transcribe(mixed, model))
    assert column(out, "language") == ["en", "en", "en", "zh", "zh"]
    assert column(out, "text") == [TEXTS[number - 1] for number in (3, 4, 6, 4, 6)]
    assert [code for name, code in whisper.take_recognised()] == ["zh", "zh", "en", "de", "en", "en"]

    before = snapshot(out)
    ttsray.update(out, progress=False)
    assert snapshot(out) == before
    (mixed / "talks/talk.wav").rename(mixed / "talks/moved.wav")
    ttsray.update(out, progress=False)
    assert column(out, "language") == ["en", "en", "en", "zh", "zh"]
    assert whisper.take_recognised() == []


@pytest.mark.download
def test_with_a_language_named_another_is_rejected_by_its_name_until_it_is_corrected(mixed, model, whisper):
    out = mixed / "out"
    assert transcribe(mixed, model, "audio.language=en").rejected_by_reason == {"other_language": 2}
    assert [code for _, code in whisper.take_recognised()] == ["en"] * 5
    first, second = open_dataset(out).rejected().to_pylist()
    assert "another language than English: Chinese" in first["detail"]

    shutil.rmtree(out / ".ttsray/attic")  # as after 30 days
    assert ttsray.update(out, progress=False).rejected_by_reason == {"other_language": 2}
    assert whisper.take_recognised() == []

    (out / "corrections.csv").write_text(f"id,language\n{first['id']},zh\n")
    ttsray.update(out, progress=False)
    assert column(out, "language") == ["en", "en", "en", "zh"]
    assert whisper.take_recognised() == [("john_4", "zh")]

    (out / "corrections.csv").write_text(f"id,text,drop\n{second['id']},Heard by the user.,no\n")
    ttsray.update(out, progress=False)
    assert column(out, "text")[3:] == ["Heard by the user."]


@pytest.mark.download
def test_a_clip_that_was_rejected_after_a_wrong_language_comes_back_on_the_next_update(
    mixed, model, whisper, monkeypatch
):
    with monkeypatch.context() as as_before:  # when no step guessed, and Whisper read the label alone
        as_before.setattr("ttsray.steps.recognition.Whisper.companions", lambda *_: {})
        as_before.setattr("ttsray.steps.recognition.whisper.LANGUAGE_CODE", "language")
        assert transcribe(mixed, model).rejected_by_reason == {"invented_text": 1}
    whisper.take_recognised()
    ttsray.update(mixed / "out", progress=False)
    assert column(mixed / "out", "language") == ["en", "en", "en", "zh", "zh"]
    assert whisper.take_recognised() == [("lj_4", "en")]


@pytest.mark.download
@pytest.mark.parametrize("settings", [[], ["asr.language=en"], ["audio.language=en"]])
def test_a_rejected_clip_does_not_load_the_models_again(tmp_path, model, whisper, monkeypatch, settings):
    record(tmp_path / "talks/talk.wav", "lj_3", "lj_4", "lj_6")
    whisper.spoken["lj_4"] = "de"
    rounds, encode = [], run.encode
    monkeypatch.setattr(run, "encode", lambda *arguments: rounds.append(arguments) or encode(*arguments))
    assert transcribe(tmp_path, model, *settings).rejected_by_reason == {"invented_text": 1}
    assert ttsray.update(tmp_path / "out", progress=False).rejected_by_reason == {"invented_text": 1}
    assert len(rounds) == 1


@pytest.mark.download
def test_a_language_that_the_model_lacks_is_refused_before_any_work(tmp_path, model, whisper):
    record(tmp_path / "talks/talk.wav", "lj_3")
    with pytest.raises(ttsray.UsageError, match="does not know French"):
        transcribe(tmp_path, model, "audio.language=fr")
