import pytest

from ttsray import UsageError
from ttsray.recipes.graph import resolve
from ttsray.recipes.load import load_recipe, packaged_recipes


@pytest.mark.parametrize("name", packaged_recipes())
def test_a_printed_recipe_saved_on_windows_is_the_same_recipe(tmp_path, name):
    path = tmp_path / f"{name}.yaml"
    path.write_text(packaged_recipes()[name], "utf-16", newline="\r\n")
    assert load_recipe(path) == load_recipe(name.upper())


def test_a_new_kind_starts_its_section_afresh_but_for_the_cleaning():
    text = load_recipe("chatterbox", ["text.model=007", "text.kind=sentencepiece"]).text
    assert (text.kind, text.model, text.clean) == ("sentencepiece", "007", ("punctuation",))
    recipe = load_recipe("rvc", ["pitch=null", "energy=rms", "audio.sample_rate=48000"])
    assert (recipe.pitch, recipe.energy.kind, recipe.audio.sample_rate) == (None, "rms", 48_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speach: {kind: s3}", "section 'speach'"),
        ("speech: s3", "indented"),
        ("speech: {prompt_s: 2}", "speech.kind is not set"),
        ("speech: {kind: s4}", "s3, units"),
        ("speech: [", "not valid YAML"),
        ("", "is no recipe"),
        ("audio: {kind: slices}\ntext: {kind: chatterbox}", "text=null"),
    ],
)
def test_a_wrong_recipe_names_the_cause(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "r.yaml")


def test_fingerprints_follow_values_and_nothing_else(small_chatterbox_models):
    def changed(*settings):
        both = (resolve(load_recipe("chatterbox", s), small_chatterbox_models).fingerprints() for s in ((), settings))
        return {section for section, _ in set.symmetric_difference(*(set(f.items()) for f in both))}

    assert changed("audio.max_duration_s=20", "speech.batch_tokens=99") == set()
    assert changed(f"speaker.model={small_chatterbox_models}/ve.safetensors") == set()
    assert changed("speech.prompt_s=2") == changed("speech.precision=bf16") == {"speech"}
    assert changed("text.clean=[]") == {"text"}
