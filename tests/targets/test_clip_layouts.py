"""What holds for every layout of clips, and what is particular to one."""

import json
import random
import re
import unicodedata
from urllib.parse import unquote

import pytest
import soundfile

from tests.espeak import needs_espeak
from tests.projects import snapshot
from tests.targets.clip_corpus import AWKWARD, EVERY_SPEAKER, export, noted, notes, number_of, prepared, tone
from tests.targets.clip_readers import READERS, records, split
from tests.targets.timed_corpus import with_even_word_times
from ttsray.core.database import Database
from ttsray.steps.text import espeak
from ttsray.targets.clips.names import load_safe_names
from ttsray.train import SpeechDataset

RATES = {"gpt-sovits": 32_000, "lhotse": 44_100, "voxcpm": 16_000, "moss-tts": 48_000, "fish": 44_100}
RATES |= dict.fromkeys(["styletts2", "f5", "audiofolder", "kaldi", "omnivoice", "pocket-tts", "zipvoice"], 24_000)
UNNAMED = ("ljspeech", "f5", "omnivoice", "voxcpm", "pocket-tts", "moss-tts", "zipvoice")
PLAIN_MARKS = ("ljspeech", "xtts", "pocket-tts")
ONE_LANGUAGE = ("piper", "xtts", "gpt-sovits", "pocket-tts", "zipvoice")
NUMBERED = ("nemo", "vits", "styletts2", "audiofolder")
EVERY = [pytest.param(name, marks=[needs_espeak] * (name in ("vits", "styletts2"))) for name in READERS]


@pytest.mark.parametrize("layout", EVERY)
def test_the_contract(awkward, layout, tmp_path, own_cache):
    to = tmp_path / "voix-é"
    options = [
        "--valid-fraction",
        0.4,
        *EVERY_SPEAKER,
        *(["--language", "en"] if layout in ONE_LANGUAGE else []),
    ]
    if layout == "pocket-tts":
        awkward = with_even_word_times(awkward, tmp_path / "timed")
    printed = export(awkward, layout, to, *options)
    entries = list(READERS[layout](to))
    rows = [AWKWARD[number_of(entry.path)] for entry in entries]

    left_out = ["a%7Cb"] if layout in ("ljspeech", "xtts", "gpt-sovits", "vits") else []
    left_out += ["你好"] if layout == "gpt-sovits" else []
    assert noted(to, "Left out") == left_out
    assert sorted([row["id"] for row in rows] + left_out) == sorted(row["id"] for row in AWKWARD)
    assert {entry.path for entry in entries} == set(to.rglob("*.wav"))
    assert str(to) in printed.partition("\n\n")[2] and f"{len(entries)} clips" in printed

    valid = {item["id"] for item in SpeechDataset(awkward, split="valid", valid_fraction=0.4)}
    assert 0 < len(valid) < len(AWKWARD)
    speakers = {(row.get("speaker"), entry.speaker) for row, entry in zip(rows, entries, strict=True)}
    named = len({row.get("speaker") for row in rows})
    assert len(speakers) == named > 1
    assert len({label for _, label in speakers}) == (1 if layout in UNNAMED else named)
    for row, entry in zip(rows, entries, strict=True):
        info = soundfile.info(entry.path)
        assert (info.samplerate, info.channels, info.subtype) == (RATES.get(layout, 22_050), 1, "PCM_16")
        assert info.duration == 1.5 and entry.duration_s in (None, 1.5)
        assert entry.side in (None, "valid" if row["id"] in valid else "train")
        plain = row["text"].replace("“curly”", '"curly"') if layout in PLAIN_MARKS else row["text"]
        assert entry.text == plain or layout in ("styletts2", "f5")

    before = snapshot(to)
    assert "Files: 0 written" in export(awkward, layout, to, *options)
    assert snapshot(to) == before


@pytest.fixture(scope="module")
def doubtful(tmp_path_factory):
    rows = {
        "fine": {},
        "brief": {"wave": tone(1, 0.2), "text": "Oh."},
        "lengthy": {"wave": tone(2, 40, 8_000), "rate": 8_000, "text": "so it goes " * 20},
        "wordy": {"text": "again and " * 90},
        "swahili": {"language": "sw", "text": "Habari yako"},
        "klingon": {"language": "tlh"},
        "percent": {"text": "Up by 5% today."},
        "broken": {"text": "two\u2028lines here"},
    }
    return prepared(tmp_path_factory.mktemp("doubtful"), [row | {"id": id} for id, row in rows.items()])


DOUBTS = {
    "xtts": {"shorter": ["brief"], "longer": ["lengthy"], "lacks": ["klingon", "swahili"], "tokens": ["wordy"]},
    "gpt-sovits": {"shorter": ["brief"], "longer": ["lengthy"], "%": ["percent"], "a second": ["wordy"]},
    "vits": {"clips longer": ["lengthy"], "190": ["wordy"], "no voice": ["klingon"]},
    "styletts2": {"Left out": ["brief", "klingon", "wordy"]},
    "piper": {"as en": ["swahili"], "no voice": ["klingon"], "8000 Hz, is below 22050": ["lengthy"]},
    "f5": {"shorter": ["brief"], "longer": ["lengthy"]},
    "kaldi": {"shorter": ["brief"], "longer": ["lengthy"], "tokens": ["wordy"]},
    "audiofolder": {"CSM": ["lengthy"]},
    "voxcpm": {"shorter": ["brief"], "longer": ["lengthy"]},
    "zipvoice": {"shorter": ["brief"], "longer": ["lengthy"], "no phonemes": ["klingon"], "en or zh": ["swahili"]},
}


@pytest.mark.parametrize("layout", [each for each in EVERY if each.values[0] in DOUBTS])
def test_rows_that_the_trainer_would_lose_are_left_out_and_named(doubtful, layout, tmp_path):
    printed = export(doubtful, layout, tmp_path)
    assert {word: noted(tmp_path, word) for word in DOUBTS[layout]} == DOUBTS[layout]
    assert "fine" not in noted(tmp_path) and all(title[:-1] in printed for title in notes(tmp_path))
    entries = list(READERS[layout](tmp_path))
    assert len(entries) + len(noted(tmp_path, "Left out")) == 8
    assert noted(tmp_path, "Warning", "drops") == []
    # So few clips draw none for validation. The one that is moved there must be one that the trainer keeps.
    valid = [entry.path.stem for entry in entries if entry.side == "valid"]
    assert entries[0].side is None or (len(valid) == 1 and valid[0] not in noted(tmp_path))


def test_the_sources_own_split_is_kept(tmp_path):
    data = prepared(tmp_path, [{"split": side} for side in ("train", "dev", "test", "train")])
    export(data, "xtts", tmp_path / "to")
    sides = {number_of(entry.path): entry.side for entry in READERS["xtts"](tmp_path / "to")}
    assert sides == {0: "train", 1: "valid", 2: "test", 3: "train"}
    export(data, "piper", tmp_path / "to", "--split", "train")
    assert split(tmp_path / "to/metadata.csv") == [["wavs/c0.wav", "Tone number 0."], ["wavs/c3.wav", "Tone number 3."]]


def test_languages_come_from_the_label_the_text_or_the_option(tmp_path):
    texts = ["Did you water the tomatoes?", "こんにちは世界", "今天的天气很好，我们去公园散步吧。", "안녕하세요"]
    labelled = [{"language": "Cantonese", "text": "食咗飯未呀"}, {"language": "EN_us"}]
    data = prepared(tmp_path, [*({"text": text} for text in texts), *labelled])
    assert "No language is stored for 4 clips" in export(data, "gpt-sovits", tmp_path / "to")
    assert [line[2] for line in split(tmp_path / "to/metadata.list")] == ["en", "ja", "zh", "ko", "yue", "en"]
    assert "language='de'" in export(data, "xtts", tmp_path / "to", "--language", "German")
    assert "--data.phoneme_type japanese" in export(data, "piper", tmp_path / "to", "--language", "ja-JP")


@needs_espeak
def test_a_short_text_is_in_the_language_of_its_speakers_others(tmp_path):
    said = {
        "de": ["Wind.", "Guten Morgen, wie geht es dir heute?", "Der Zug fährt um halb acht ab."],
        "uk": ["Так.", "Доброго ранку, як справи?", "Потяг вирушає о пів на восьму."],
        "en": ["Wind.", "Did you water the tomatoes?", "The ferry leaves at a quarter past six."],
    }
    rows = [{"text": text, "speaker": language} for language, texts in said.items() for text in texts]
    export(prepared(tmp_path, rows), "styletts2", tmp_path / "found", "--valid-fraction", 0)
    labelled = [row | {"language": row["speaker"]} for row in rows]
    export(prepared(tmp_path, labelled), "styletts2", tmp_path / "given", "--valid-fraction", 0)
    found, given = (split(tmp_path / name / "Data/train_list.txt") for name in ("found", "given"))
    assert found == given and len(found) == 9 and found[0][1] != found[6][1]


def test_the_heard_language_of_a_short_clip_is_its_speakers(tmp_path):
    heard = [("ja", 8), ("ko", 1.5), ("zh", 6)]
    rows = [{"asr_language": code, "wave": tone(number, seconds)} for number, (code, seconds) in enumerate(heard)]
    export(prepared(tmp_path, [row | {"text": "天気"} for row in rows]), "gpt-sovits", tmp_path / "to")
    assert [line[2] for line in split(tmp_path / "to/metadata.list")] == ["ja", "ja", "zh"]


def test_an_export_that_cannot_tell_the_language_asks_for_it(tmp_path):
    data = prepared(tmp_path, [{"text": "Привет, мир!"}, {"text": "Да."}])
    assert "Give it with --language" in export(data, "piper", tmp_path / "to", status=2)


@needs_espeak
def test_phonemes_follow_the_language_and_are_made_once(tmp_path, monkeypatch):
    rows = [{"text": 'Hello, "world" (again).', "language": "en"}, {"text": "Bon vin", "language": "fr"}]
    data, to = prepared(tmp_path, rows), tmp_path / "to"
    export(data, "vits", to, "--valid-fraction", 0)
    assert [line[1] for line in split(to / "train.txt.cleaned")] == ['həlˈoʊ, "wˈɜːld" ɐɡˈɛn.', "bˈɔ vˈɛ"]
    assert noted(to, "U+0303") == noted(to) == ["c1"]
    export(data, "styletts2", tmp_path / "style", "--valid-fraction", 0)
    assert split(tmp_path / "style/Data/train_list.txt")[0] == ["wavs/c0.wav", 'həlˈoʊ , " wˈɜːld " ɐɡˈɛn .', "0"]

    monkeypatch.setattr(espeak, "phonemes", None)
    assert "Files: 0 written" in export(data, "vits", to, "--valid-fraction", 0)
    monkeypatch.setenv("PATH", "")
    assert "espeak-ng" in export(data, "vits", tmp_path / "other", status=2)


@needs_espeak
def test_the_recipes_cleaning_is_exported(tmp_path):
    data, to = prepared(tmp_path, [{"text": "Water"}], settings=["text.clean=lower"]), tmp_path / "to"
    export(data, "ljspeech", to)
    assert split(to / "metadata.csv") == [["c0", "Water", "water"]]
    prepared(tmp_path, [{"text": "Water"}], settings=["text.clean=espeak:en-gb"])
    export(data, "vits", to)
    assert (split(to / "train.txt")[0][1], split(to / "train.txt.cleaned")[0][1]) == ("Water", "wˈɔːtə")


def test_f5_takes_a_given_vocabulary_or_makes_one(tmp_path, monkeypatch):
    data, to = prepared(tmp_path, [{"text": "ab; 你好"}, {"text": "ba"}]), tmp_path / "to"
    (tmp_path / "vocab.txt").write_text(" \nb\na\n")
    assert "--finetune" in export(data, "f5", to, "--models", tmp_path)
    assert (to / "vocab.txt").read_text() == " \nb\na\n" and noted(to, "vocabulary") == ["c0"]
    monkeypatch.setattr("ttsray.targets.f5._find_vocabulary", lambda _: [])
    assert "suits a new model" in export(data, "f5", to)
    assert (to / "vocab.txt").read_text().split("\n") == [" ", ",", "a", "b", "hao3", "ni2", ""]
    assert READERS["f5"](to)[0].text == ["a", "b", ",", " ", " ", "ni2", " ", "hao3"]


def test_speakers_numbers_are_written_down(awkward, tmp_path):
    export(awkward, "nemo", tmp_path)
    numbers = json.loads((tmp_path / "speakers.json").read_text())
    for entry in READERS["nemo"](tmp_path):
        assert entry.speaker == numbers[AWKWARD[number_of(entry.path)].get("speaker", "anna")]


@pytest.mark.parametrize("layout", [each for each in EVERY if each.values[0] in NUMBERED])
def test_a_speaker_keeps_the_number_while_others_come_and_go(layout, tmp_path):
    data, to = prepared(tmp_path, [{"speaker": name} for name in ("anna", "ben", "cy")]), tmp_path / "to"

    def numbers(names):
        export(data, layout, to, "--where", f"speaker={names}")
        if layout == "audiofolder":
            rows = (row for path in to.rglob("metadata.jsonl") for row in records(path.read_bytes()))
            return {int(row["id"][1:]): row["speaker_id"] for row in rows}
        return {number_of(entry.path): int(entry.speaker) for entry in READERS[layout](to)}

    assert numbers("ben,cy") == {1: 0, 2: 1}
    if layout == "audiofolder":
        (to / "speakers.json").unlink()  # as release 0.1.0 left it
    assert numbers("anna,cy") == {0: 2, 2: 1}
    assert numbers("anna,ben,cy") == {0: 2, 1: 0, 2: 1}


def test_a_new_speaker_comes_last_in_pipers_list(tmp_path):
    data, to = prepared(tmp_path, [{"speaker": name} for name in ("anna", "cy", "ben")]), tmp_path / "to"
    export(data, "piper", to, "--where", "speaker!=anna")
    assert "anew" not in export(data, "piper", to)
    assert [line[1] for line in split(to / "metadata.csv")] == ["ben", "cy", "anna"]
    assert "numbers the later ones anew" in export(data, "piper", to, "--where", "speaker!=ben")


def test_a_list_that_names_no_speaker_refuses_several(awkward, tmp_path):
    assert "3 speakers as one voice" in export(awkward, "ljspeech", tmp_path, status=2)


@pytest.mark.parametrize(("layout", "name"), [("kaldi", "a b"), ("gpt-sovits", "a|b"), ("vits", "my.wavs")])
def test_a_folder_that_would_damage_the_list_is_refused(awkward, tmp_path, layout, name):
    assert "Choose another --to" in export(awkward, layout, tmp_path / name, status=2)
    assert not (tmp_path / name).exists()


def test_names_are_safe_distinct_and_tell_their_ids():
    draw = random.Random(0)
    pieces = [*'aA.-/\\|%~ "\n\0\u2028éनि😀', "e\u0301", "%2F", "..", "x" * 120]
    ids = list({"".join(draw.choices(pieces, k=draw.randint(1, 4))) for _ in range(3000)})
    with Database() as database:
        by_id = load_safe_names(database, "named", ids)
    names = [by_id[id] for id in ids]
    assert len({unicodedata.normalize("NFC", name).lower() for name in names}) == len(ids)
    for id, name in zip(ids, names, strict=True):
        assert not re.search(r'^[.-]|[\s/\\|"\0]', name) and len(name.encode()) < 230
        assert "~" in name or unquote(name) == id
