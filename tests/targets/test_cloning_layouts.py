"""What is particular to OmniVoice, VoxCPM, pocket-tts, MOSS-TTS, Fish Speech and ZipVoice."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from tests import manual
from tests.targets.clip_corpus import export, noted, number_of, prepared, tone
from tests.targets.clip_readers import READERS, records
from tests.targets.timed_corpus import RATE, WORD_S, timed, with_even_word_times, with_words, words_in


def test_omnivoice_gets_keys_that_webdataset_holds_and_its_own_language_ids(tmp_path):
    rows = [{"id": "a.b", "language": "Arabic"}, {"id": "a" * 120, "language": "en-GB"}, {"id": "z", "text": "Да."}]
    export(prepared(tmp_path, rows), "omnivoice", to := tmp_path / "to", "--valid-fraction", 0)
    listed = records((to / "train.jsonl").read_bytes())
    assert all(re.fullmatch(r"\w{1,90}", row["id"]) for row in listed)
    assert [row.get("language_id") for row in listed] == ["arb", "en", None]
    assert list(json.loads((to / "data_config.json").read_text())) == ["train"]


@pytest.mark.parametrize(("layout", "referenced"), [("voxcpm", 4), ("moss-tts", 6)])
def test_a_reference_is_another_clip_of_the_speaker_on_the_same_side(tmp_path, layout, referenced):
    voices = [*[("anna", "train")] * 4, *[("anna", "dev")] * 2, *[("ben", "train")] * 2, ("ben", "dev")]
    voices += [("cy", "train"), (None, "train"), (None, "train")]
    data, to = prepared(tmp_path, [{"speaker": name, "split": side} for name, side in voices]), tmp_path / "to"
    assert f"For {referenced} clips" in export(data, layout, to)
    rows = [row for path in to.glob("*.jsonl") for row in records(path.read_bytes())]
    pairs = [(number_of(row["audio"]), number_of(row["ref_audio"])) for row in rows if "ref_audio" in row]
    assert len(pairs) == referenced
    assert all(one != other and voices[one] == voices[other] and voices[one][0] for one, other in pairs)
    assert "ref_audio" in records((to / "train.jsonl").read_bytes())[0]


def test_moss_gets_a_languages_name_and_no_copy_as_a_reference(tmp_path):
    rows = [{"language": "fr"}, {"language": "tlh", "wave": tone(0)}]
    assert "No clip has a reference" in export(prepared(tmp_path, rows), "moss-tts", tmp_path / "to")
    assert [row.get("language") for row in records((tmp_path / "to/train.jsonl").read_bytes())] == ["French", None]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    texts = {"fine": "It is (so they say) fine.", "aside": "(Well) no.", "square": "So [he] said.", "tag": "A <b> c."}
    rows = [{"id": id, "text": text, "language": "en"} for id, text in texts.items()]
    rows[0]["wave"] = np.pad(tone(0), (0, 44_100))
    return prepared(tmp_path_factory.mktemp("marked"), rows)


@pytest.mark.parametrize(("layout", "ids"), [("voxcpm", ["aside"]), ("fish", ["tag"]), ("zipvoice", ["square", "tag"])])
def test_words_in_brackets_that_the_trainer_would_not_read_leave_the_row_out(marked, tmp_path, layout, ids):
    export(marked, layout, tmp_path)
    assert noted(tmp_path, "Left out") == ids


def test_voxcpm_gets_no_silence_at_a_clips_end(marked, tmp_path):
    export(marked, "voxcpm", tmp_path)
    assert soundfile.info(tmp_path / "wavs/fine.wav").duration == pytest.approx(1.6, abs=0.03)


def test_fish_gets_levelled_clips_and_keeps_no_codes_of_other_sound(tmp_path):
    rows, to = [{"wave": tone(0, level=0.02)}, {"wave": tone(0, level=0.6)}], tmp_path / "to"
    first = export(prepared(tmp_path, rows), "fish", to, "--valid-fraction", 0)
    paths = sorted(to.rglob("*.wav"))
    assert np.std(soundfile.read(paths[0])[0]) == pytest.approx(np.std(soundfile.read(paths[1])[0]), rel=0.01)
    for path in paths:
        path.with_suffix(".npy").write_bytes(b"codes")
    rows = [rows[0] | {"text": "Corrected."}, {"wave": tone(5)}]
    second = export(prepared(tmp_path, rows), "fish", to, "--valid-fraction", 0)
    assert [path.name for path in to.rglob("*.npy")] == ["c0.npy"]
    assert (to / "train/anna/c0.lab").read_text() == "Corrected."
    assert re.findall(r"cache-\w+", first) != re.findall(r"cache-\w+", second)


def test_zipvoice_gets_distinct_recordings_and_enough_lines_to_validate(tmp_path):
    data, to = prepared(tmp_path, [{"id": id, "language": "fr"} for id in ("a.b", "a_b", "c")]), tmp_path / "to"
    printed = export(data, "zipvoice", to, "--valid-fraction", 0)
    assert len(list(READERS["zipvoice"](to))) == 3
    assert len({line.split("\t")[0] for line in (to / "dev_repeated.tsv").read_text().splitlines()}) == 10
    assert all(words in printed for words in ("dev_repeated.tsv", "--tokenizer espeak", "--lang fr"))


def test_pocket_tts_without_word_times_prints_the_command_that_adds_them(awkward, tmp_path):
    assert f"ttsray update {awkward} --word-times" in export(awkward, "pocket-tts", tmp_path / "to", status=2)


@pytest.mark.parametrize("trim", [[], ["--trim"]])
def test_pocket_tts_gets_each_words_place_in_its_own_file(tmp_path, trim):
    long, late = timed(" ".join(["In 1455, words."] * 12), [0.4]), timed("It starts after a while.", [0.1])
    late[0]["wave"] = np.pad(late[0]["wave"], (RATE, 0))
    late[1].update({name: [time_s + 1 for time_s in late[1][name]] for name in ("word_starts_s", "word_ends_s")})
    untimed = timed("No times.", [0.1])[0], dict.fromkeys(late[1])
    data, to = with_words(tmp_path, [long, late, untimed, timed("Short.", [0.1])]), tmp_path / "to"
    export(data, "pocket-tts", to, "--valid-fraction", 0, *trim)
    rows = {Path(row["path"]).stem: row for row in records((to / "train.jsonl").read_bytes())}
    assert sorted(rows) == ["c0~1", "c0~2", "c1", "c3"]
    assert (noted(to, "Left out"), noted(to, "own prompt")) == (["c2"], ["c3"])
    assert f"{rows['c0~1']['transcript']} {rows['c0~2']['transcript']}" == long[1]["spoken_text"]
    for row in rows.values():
        samples, rate = soundfile.read(row["path"])
        loud = [np.std(samples[round(word["start"] * rate) : round(word["end"] * rate)]) for word in row["words"]]
        assert loud == pytest.approx([0.4 / 2**0.5] * len(words_in(row["path"])), rel=0.02)
        assert [word["end"] - word["start"] for word in row["words"]] == pytest.approx([WORD_S] * len(loud), abs=0.002)


def test_pocket_tts_takes_a_vocabulary_for_a_new_language(tmp_path):
    rows = [{"text": text, "language": "cs"} for text in ("Dobrý den, pane.", "Příliš žluťoučký kůň.")]
    data, to = with_even_word_times(prepared(tmp_path, rows), tmp_path / "timed"), tmp_path / "to"
    assert "train-tokenizer" in export(data, "pocket-tts", to, status=2)
    (tmp_path / "lines.txt").write_text("Dobrý den, pane.\n")
    model = tmp_path / "own.model"
    options = ["--kind", "sentencepiece", "--vocab-size", "16", "--out", str(model)]
    manual.run_command(["ttsray", "train-tokenizer", str(tmp_path / "lines.txt"), *options])
    export(data, "pocket-tts", to, "--models", model)
    overrides = yaml.safe_load((to / "finetune.yaml").read_text())["model_overrides"]
    assert overrides["flow_lm.lookup_table.n_bins"] == 16 and noted(to, "vocabulary") == ["c1"]
    assert Path(overrides["flow_lm.lookup_table.tokenizer_path"]).read_bytes() == model.read_bytes()
