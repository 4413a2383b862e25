import pytest

from ttsray import UsageError
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe, packaged_recipes


@pytest.mark.parametrize("name", packaged_recipes())
def test_a_printed_recipe_saved_on_windows_is_the_same_recipe(tmp_path, name):
    path = tmp_path / f"{name}.yaml"
    path.write_text(packaged_recipes()[name], "utf-16", newline="\r\n")
    assert load_recipe(path) == load_recipe(name.upper())


def test_a_new_kind_starts_its_section_afresh_but_for_the_cleaning():
    text = load_recipe("chatterbox", ["text.model=007", "text.kind=sentencepiece"]).to_dict()["text"]
    assert (text["kind"], text["model"], text["clean"]) == ("sentencepiece", "007", ["punctuation"])
    recipe = load_recipe("rvc", ["pitch=null", "energy=rms", "audio.sample_rate=48000"]).to_dict()
    assert (recipe["pitch"], recipe["energy"]["kind"], recipe["audio"]["sample_rate"]) == (None, "rms", 48_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my.speech: {kind: s3}", "section 'my.speech'"),
        ("layout: {kind: s3}", "cannot be called layout"),
        ("speech: s3", "indented"),
        ("speech: {prompt_s: 2}", "speech.kind is not set"),
        ("speech: {kind: s4}", "s3, .*units.*module:Class"),
        ("audio: {kind: s3}", "clips, slices"),
        ("speech: [", "not valid YAML"),
        ("", "is no recipe"),
        ("audio: {kind: slices}\ntext: {kind: chatterbox}", "text=null"),
        ("speech: {kind: s3}\nlimits: {speach_tokens: 3}", "no setting limits.speach_tokens.*speech_tokens"),
        ("limits: {text_tokens: 0}", "limits.text_tokens cannot be 0"),
    ],
)
def test_a_wrong_recipe_names_the_cause(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        Graph.of(load_recipe(tmp_path / "r.yaml"))


@pytest.mark.parametrize("setting", ["speach=null", "speach.prompt_s=2"])
def test_a_mistyped_section_is_no_new_step(setting):
    with pytest.raises(UsageError, match=r"no section speach. Its sections are: audio, speaker, speech"):
        load_recipe("chatterbox", [setting])


def test_the_rvc_recipe_keeps_its_trainers_limits_unless_told():
    with pytest.raises(UsageError, match=r"at most 6\.75.*audio\.trainer=null"):
        load_recipe("rvc", ["audio.clip_s=10"])
    assert load_recipe("rvc", ["audio.clip_s=10", "audio.trainer=null"]).to_dict()["audio"]["clip_s"] == 10
