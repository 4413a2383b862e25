"""The steps that an export prints, where `make trainers` does not run them or meets only the usual case."""

import json
import shlex
import subprocess

import pytest

from tests.espeak import needs_espeak
from tests.targets.clip_corpus import export, noted, prepared, tone
from ttsray.targets.clips.voices import VOICES
from ttsray.text.languages import LANGUAGES


def arguments_of(printed, program):
    (line,) = (line for line in printed.replace("\\\n", "").splitlines() if program in line)
    return shlex.split(line.partition(program)[2])


def options_of(printed, program):
    words = arguments_of(printed, program)
    return dict(zip(words[::2], words[1::2], strict=False))


def coqui_config(printed):
    return json.loads(printed.partition("vits.json:")[2].partition("Train with:")[0])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("data"), [{"speaker": name} for name in ("anna", "anna", "anna", "ben")])


@pytest.mark.parametrize(("language", "voice"), [("en-GB", "en"), ("en-AU", "en-us"), ("no", "nb"), ("nb-NO", "nb")])
def test_piper_is_given_its_own_name_of_a_voice(data, tmp_path, language, voice):
    options = options_of(export(data, "piper", tmp_path, "--language", language), "piper.train fit")
    assert options["--data.espeak_voice"] == voice
    assert int(4 * float(options["--data.validation_split"])) == 1


def test_a_language_that_would_stop_piper_is_refused(data, tmp_path):
    assert "no voice for the language yo" in export(data, "piper", tmp_path, "--language", "yo", status=2)


def test_pipers_voices_are_those_that_its_espeak_takes():
    phonemizer = pytest.importorskip("piper.phonemize_espeak").EspeakPhonemizer()
    for voice in VOICES.values():
        phonemizer.phonemize(voice, "")
    for language in LANGUAGES.keys() - VOICES.keys():
        with pytest.raises(RuntimeError):
            phonemizer.phonemize(language, "")


def test_coqui_is_given_the_language_and_a_cache_that_follows_the_texts(tmp_path):
    texts = ["Le train part à sept heures et demie.", "Bonjour, comment allez-vous aujourd'hui ?"]
    config = coqui_config(export(prepared(tmp_path, [{"text": text} for text in texts]), "ljspeech", tmp_path / "to"))
    assert (config["phoneme_language"], config["text_cleaner"]) == ("fr-fr", "multilingual_phoneme_cleaners")
    corrected = prepared(tmp_path, [{"text": text.replace("sept", "huit")} for text in texts])
    later = coqui_config(export(corrected, "ljspeech", tmp_path / "to"))
    assert later["phoneme_cache_path"] != config["phoneme_cache_path"]


def test_nemo_is_given_what_its_config_demands(data, tmp_path):
    printed = export(data, "nemo", tmp_path / "voix, é")
    measure, fit = (
        dict(word.split("=", 1) for word in arguments_of(printed, script)) for script in ("sup_data.py", "fastpitch.py")
    )
    assert fit.keys() >= {"train_dataset", "validation_datasets", "sup_data_path", "pitch_mean", "pitch_std"}
    assert fit["sup_data_path"] == measure["sup_data_path"]
    assert fit["train_dataset"] == f'"{tmp_path}/voix, é/train_manifest.json"'
    assert fit["model.n_speakers"] == "2"
    assert "speaker_id" in fit["sup_data_types"]


def test_cosyvoice_trains_on_the_lists_that_the_printed_loop_makes(data, tmp_path):
    printed = export(data, "kaldi", tmp_path / "to")
    loop = printed.partition("each export:")[2].partition("Train with:")[0]
    subprocess.run(["bash", "-ec", 'python() { cp "$3/wav.scp" "$5/data.list"; }' + loop], check=True)
    options = options_of(printed, "bin/train.py")
    with open(options["--train_data"]) as train, open(options["--cv_data"]) as valid:
        assert (len(train.readlines()), len(valid.readlines())) == (3, 1)


def test_f5_warms_up_for_a_part_of_its_training(data, tmp_path):
    assert options_of(export(data, "f5", tmp_path), "finetune-cli")["--num_warmup_updates"] == "10"


@pytest.mark.parametrize(("layout", "seconds"), [pytest.param("styletts2", 0.6, marks=needs_espeak), ("piper", 0.35)])
def test_a_clip_so_short_that_it_would_stop_the_trainer_is_left_out(tmp_path, layout, seconds):
    data = prepared(tmp_path, [{}, {}, {"wave": tone(2, seconds), "text": "Oh."}])
    export(data, layout, tmp_path / "to", "--language", "en")
    assert noted(tmp_path / "to", "Left out", "shorter") == ["c2"]


def test_gpt_sovits_gets_no_text_of_which_it_would_delete_a_word(tmp_path):
    said = [("zh", "我回家了。"), ("zh", "就是Tommy。"), ("en", "Say 你好."), ("ja", "Tommyです。")]
    data = prepared(tmp_path, [{"language": language, "text": text} for language, text in said])
    export(data, "gpt-sovits", tmp_path / "to")
    assert noted(tmp_path / "to", "Left out", "deletes") == ["c1", "c2"]
