"""An option that is left out changes nothing: the run keeps it, or stops and prints the command."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile

import ttsray
from tests import manual
from tests.in_process import run_in_process
from tests.projects import snapshot
from tests.text_files import saved, voice_tokenizer
from ttsray.core import model_files
from ttsray.recipes.load import remembered_settings
from ttsray.recipes.options import STEP_OPTIONS, StepOption
from ttsray.store.dataset import open_dataset

TEXT_ONLY = ["speech=null", "speaker=null"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A corpus, a kit's tokenizer, and a hub whose tokenizer has other ids."""
    run_in_process(monkeypatch)
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", [0.5, -0.5] * 4000, 16_000)
    Path("list.csv").write_text("audio|text|said\na.wav|The [laugh] cat.|A dog.\n")
    Path("kit").mkdir()
    saved(voice_tokenizer("[START]", "[laugh]"), Path("kit/tokenizer.json"))
    hub = Path(saved(voice_tokenizer("[START]"), tmp_path / "hub.json"))
    monkeypatch.setattr(model_files, "_from_hub", lambda _: hub)
    return tmp_path


def prepare(*settings, recipe="chatterbox", **options):
    return ttsray.prepare("list.csv", "out", recipe, settings=[*TEXT_ONLY, *settings], progress=False, **options)


def rows():
    return open_dataset("out").read().to_pylist()


def printed_commands(error):
    return [shlex.split(line) for line in str(error.value).splitlines() if line.startswith("  ttsray")]


def as_the_first_release_stored_it():
    shutil.rmtree("out/.ttsray")
    info = json.loads(Path("out/dataset.json").read_text())
    del info["command"]
    Path("out/dataset.json").write_text(json.dumps(info))


@pytest.mark.parametrize(
    "options",
    [
        {"models": "kit"},
        {"settings": ["text.model=kit/tokenizer.json"]},
        {"settings": ["text.clean=lower"]},
        {"settings": ["energy.kind=rms"]},
        {"settings": ["audio.min_duration_s=0.3", "limits.text_tokens=999"]},
        {"corrections": "fixes.csv"},
        {"audio_root": "kit"},
    ],
    ids=str,
)
def test_an_option_is_kept_even_from_another_folder(folder, monkeypatch, options):
    Path("fixes.csv").write_text("id,text\na,The bat.\n")
    shutil.copy("a.wav", "kit")
    prepare(*options.get("settings", ()), **{name: value for name, value in options.items() if name != "settings"})
    before = snapshot(folder / "out")
    prepare()
    assert snapshot(folder / "out") == before
    before = rows()
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("kit")
        ttsray.prepare("../list.csv", "../out", settings=TEXT_ONLY, progress=False)
    assert rows() == before


def test_what_is_kept_is_said_and_can_be_refused(capsys):
    prepare("text.clean=lower", models="kit")
    before = rows()
    ttsray.prepare("list.csv", "out", settings=TEXT_ONLY)
    assert "Kept from the last run: --set text.clean=lower --models kit." in capsys.readouterr().err
    prepare("text.clean=lower", as_typed=True)
    assert rows()[0]["text_tokens"] != before[0]["text_tokens"]


def test_a_flag_that_adds_a_step_is_kept_under_any_recipe_until_its_step_is_turned_off(monkeypatch):
    monkeypatch.setitem(STEP_OPTIONS, "check_transcripts", StepOption("", ("loud.kind=rms",)))
    prepare()
    manual.run_command(["ttsray", "update", "out", "--check-transcripts"])
    for recipe in ("chatterbox", "clips"):
        prepare(recipe=recipe)
        assert "energy" in rows()[0]
    for _ in range(2):
        ttsray.update("out", settings="loud=null")
        assert "energy" not in rows()[0]


def test_options_outlive_a_lost_description():
    prepare(models="kit")
    before = rows()
    Path("out/dataset.json").unlink()
    prepare()
    assert rows() == before


def test_the_upgrade_command_stops_where_it_would_swap_a_model_file():
    prepare("text.clean=lower", models="kit")
    before = rows()
    as_the_first_release_stored_it()
    with pytest.raises(ttsray.UsageError, match="any --models") as error:
        ttsray.update("out")
    (upgrade,) = printed_commands(error)
    with pytest.raises(SystemExit, match=r"^2$"):
        manual.main([word.replace("SOURCE", "list.csv") for word in upgrade[1:]])

    with pytest.raises(ttsray.UsageError, match="another hf://ResembleAI/chatterbox/tokenizer") as error:
        prepare()
    keep, swap = printed_commands(error)
    manual.run_command([word.replace("FOLDER", "kit") for word in keep])
    assert rows() == before
    with pytest.raises(SystemExit, match=r"^0$"):
        manual.main(swap[1:])
    assert rows()[0]["text_tokens"] != before[0]["text_tokens"]


def test_a_copy_of_the_recipe_does_not_swap_a_model_file_either():
    prepare(models="kit")
    manual.run_command(["ttsray", "recipes", "chatterbox", ">", "mine.yaml"])
    with pytest.raises(ttsray.UsageError, match="--models is left out"):
        prepare(recipe="mine.yaml")


def test_a_recipe_file_with_the_defaults_name_is_not_replaced_by_the_default():
    manual.run_command(["ttsray", "recipes", "chatterbox", ">", "chatterbox.yaml"])
    prepare(recipe="chatterbox.yaml")
    with pytest.raises(ttsray.UsageError, match=r"made with the recipe chatterbox\.yaml"):
        prepare(recipe=None)


def test_a_forgotten_way_to_read_the_sources_stops_the_run_with_both_commands():
    prepare(recipe="clips", columns="text=said")
    with pytest.raises(ttsray.UsageError, match="read with --columns text=said") as error:
        prepare(recipe="clips")
    for command, text in zip(printed_commands(error), ("A dog.", "The [laugh] cat."), strict=True):
        manual.run_command(command)
        assert rows()[0]["text"] == text


def test_another_recipe_keeps_the_settings_that_fit_it():
    stored = {"name": "units", "audio": {"kind": "clips"}, "speech": {"kind": "units"}, "asr": {"kind": "whisper"}}
    fitting = ["audio.max_duration_s=11", "asr.kind=whisper", "asr.model=base"]
    earlier = [*fitting, "speech.size=50", "limits.speech_tokens=9"]
    assert remembered_settings(earlier, [], stored, "mimi") == (fitting, False)


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="check_transcript'"):
        prepare(check_transcript=True)
