import textwrap
from typing import ClassVar

import pytest
import yaml

from ttsray import UsageError
from ttsray.plan.schedule import Schedule
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.run import loaded
from ttsray.steps import kinds
from ttsray.steps.prosody.energy import Energy


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is put back afterwards

    def build(**sections):
        toys = {name: {"kind": "tests.toy_steps:Toy", "makes": name} for name in sections}
        recipe = {name: own if "kind" in own else toys[name] | own for name, own in sections.items()}
        (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        return Graph.of(load_recipe("recipe.yaml"))

    return build


def changed(before, after):
    return {name for name, value in after.fingerprints.items() if value not in before.fingerprints.values()}


def test_a_change_reaches_the_step_and_its_readers_and_nothing_else(graph):
    steps = {"c": {"reads": ["b", "text"]}, "b": {"reads": ["a"]}, "a": {"rate": 8000}, "d": {"rate": 8000}}
    before = graph(**steps)
    for name, reached in {"a": "abc", "b": "bc", "c": "c", "d": "d"}.items():
        assert changed(before, graph(**steps | {name: steps[name] | {"salt": 1}})) == set(reached)
    assert changed(before, graph(**steps | {"a": {"rate": 8000, "log": "elsewhere"}})) == set()
    renamed = graph(**{f"x{name}": own | {"makes": name} for name, own in reversed(steps.items())})
    assert changed(before, renamed) == set() and list(renamed.columns) == list(before.columns)


def test_built_in_fingerprints_follow_values_and_nothing_else(small_chatterbox_models):
    def reached(*settings):
        both = (Graph.of(load_recipe("chatterbox", s)).with_files(small_chatterbox_models) for s in ((), settings))
        return changed(*both)

    assert reached("audio.max_duration_s=20", "speech.batch_tokens=99") == set()
    assert reached(f"speaker.model={small_chatterbox_models}/ve.safetensors") == set()
    assert reached("speech.prompt_s=2") == reached("speech.precision=bf16") == {"speech"}
    assert reached("text.clean=[]") == {"text"}


def test_a_setting_added_in_a_later_release_changes_nothing_at_its_earlier_value(graph, monkeypatch):
    class Later(Energy):
        window: int = 4096
        earlier_values: ClassVar = {"window": 2048}

    before = graph(energy={"kind": "rms"})
    assert before.fingerprints
    monkeypatch.setitem(kinds.KINDS, "rms", Later)
    assert changed(before, graph(energy={"kind": "rms", "window": 2048})) == set()
    assert changed(before, graph(energy={"kind": "rms"})) == {"energy"}


STEP = """
from ttsray.steps import Audio, Column, Step
class Mine(Step):
    def inputs(self): return {inputs}
    def outputs(self): return {outputs}
    def load(self, files, device): self.model = 1
    {more}
"""


def step_source(inputs="[Audio(8000)]", outputs="[Column('x', 'bool')]", more=""):
    return STEP.format(inputs=inputs, outputs=outputs, more=more)


def test_an_outside_steps_fingerprint_covers_its_file_and_its_base_classes(graph, tmp_path):
    (tmp_path / "base_of_mine.py").write_text(step_source())
    (tmp_path / "mine.py").write_text(source := "import base_of_mine\nclass Own(base_of_mine.Mine): pass\n")
    prints = [graph(own={"kind": "mine:Own"}).fingerprints["own"]]
    (tmp_path / "mine.py").write_text(source, newline="\r\n")
    assert graph(own={"kind": "mine:Own"}).fingerprints["own"] == prints[0]
    for name in ("mine.py", "base_of_mine.py"):
        with (tmp_path / name).open("a") as file:
            file.write("# edited\n")
        prints.append(graph(own={"kind": "mine:Own"}).fingerprints["own"])
    assert len(set(prints)) == 3


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"a": {"reads": ["b"]}, "b": {"reads": ["a"]}}, "cycle.*a reads b from b, and b reads a from a"),
        ({"a": {"reads": ["a"]}}, "cycle.*a reads a from a"),
        ({"a": {"rate": 8000}, "b": {"rate": 8000, "makes": "a"}}, "The steps a and b both make a"),
        ({"a": {"rate": 8000, "makes": "peak"}}, "audio.measures and a both make peak"),
        ({"a": {"rate": 8000, "makes": "start_s"}}, r"step a \(.*start_s, a name that every dataset keeps"),
        ({"a": {"rate": 8000, "makes": "text"}}, r"step a \(.*that column holds strings"),
        ({"a": {"rate": 8000, "makes": "_x"}}, r"step a \(.*Use a letter"),
        ({"a": {"rate": 8}}, r"step a \(.*Audio\(8\) needs"),
        ({"a": {"reads": ["audio"]}}, r"step a \(.*Audio\(16_000\)"),
        ({"a": {"rate": "high"}}, r"step a \(.*a.rate cannot be 'high'"),
        ({"a": {"reads": ["nothing"]}}, r"step a \(.*reads nothing, which no step makes.*gender"),
        ({"e": {"kind": "rms"}, "a": {"rate": 8000, "makes": "energy_mask"}}, r"step a \(.*which a batch has"),
        ({"a": {"kind": "nowhere:Mine"}}, r"step a \(nowhere:Mine\) could not be imported. There is no nowhere.py"),
        ({"a": {"kind": "tests.toy_steps:Tyo"}}, r"step a \(.*has no class Tyo"),
        ({"a": {"kind": "tests.toy_steps:Path"}}, r"step a \(.*no subclass of ttsray.steps.Step"),
    ],
)
def test_a_wrong_graph_gets_a_sentence_that_names_the_step(graph, sections, message):
    with pytest.raises(UsageError, match=message):
        graph(**sections).check_inputs(["text", "gender"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_package", r"imported:\nTraceback.*\n  File .*mine.py.*\n    import no_such_package\n"),
        ("def broken(:", r"could not be imported:\n  File .*mine.py.*\n(.*\n)*SyntaxError"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        (step_source(outputs="[Column('x', 'float')]"), "cannot have the type 'float'"),
        (step_source(outputs="['x']"), r"Its outputs are \['x'\]"),
        (step_source(outputs="[Column('x', 'bool')] * 2"), "declares the column x twice"),
        (step_source(inputs="'text'"), "Its inputs are 'text'"),
        (step_source(inputs="[Audio(8000), Audio(9000)]"), "two rates"),
        (step_source(inputs="1 / 0"), r"in inputs\n(.*\n)*ZeroDivisionError"),
        (textwrap.dedent(step_source()).replace("def inputs", "def input"), "no method inputs"),
        (step_source().replace("def load", "def run"), "no method load"),
        (step_source().replace(", files, device", ""), r"no method load\(self, files, device\)"),
        (step_source(), "It sets self.model, and its settings are frozen"),
        (step_source(more="size = 3"), r"class Mine\(Step\):\n.*non-annotated attribute"),
        (step_source(more="size: object = print"), "Unable to serialize"),
        (step_source(more="size: int = 3; not_fingerprinted = ['sise']"), r"not_fingerprinted is \['sise'\]"),
        (step_source(more="memory_bytes = '2 GB'"), "memory_bytes is '2 GB'"),
        (step_source(more="def model_files(self): return ['a.pt']"), "Return a dict"),
        (step_source(inputs="[Audio(8000, min_samples=0.5)]"), "min_samples=0.5"),
        (step_source(outputs="[Column('x', 'float32', (None,), pad_id=-11.5)]"), "the pad_id -11.5"),
        (step_source(outputs="[Column('x', 'int32', (None,), special_ids=3)]"), "the special_ids 3"),
        (step_source(outputs="[Column('x', 'int32', (None,), frames_per_s='50')]"), "the frames_per_s '50'"),
        (step_source(outputs="[Column('x', 'int32', (None,), pt_dtype='int16')]"), "the pt_dtype 'int16'"),
    ],
    ids=range(23),
)
def test_a_faulty_module_gets_a_message_with_only_its_own_frames(graph, tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UsageError, match=message) as caught:
        loaded.load(graph(own={"kind": "mine:Mine"}).with_files(None).nodes["own"])
    assert "The step own (mine:Mine)" in str(caught.value) and "ttsray/" not in str(caught.value)


def test_steps_run_as_early_as_their_inputs_allow_and_leave_the_actors_when_they_can(graph):
    device, cpu = ({"kind": f"tests.toy_steps:{name}"} for name in ("DeviceToy", "CpuToy"))
    steps = {
        "first": cpu | {"rate": 8000},
        "model": device | {"reads": ["first"]},
        "between": cpu | {"reads": ["model"]},
        "second": device | {"reads": ["between"]},
        "listens": cpu | {"rate": 8000, "reads": ["second"]},
        "last": cpu | {"reads": ["listens"]},
    }
    built = graph(**{name: own | {"makes": name} for name, own in steps.items()})

    def names(need):
        return [[node.name for node in nodes] for nodes in Schedule.of(built, need)]

    assert names(steps) == [["first"], ["model", "between", "second", "listens"], ["last"]]
    assert names(["listens", "last"]) == [["listens", "last"], [], []]
