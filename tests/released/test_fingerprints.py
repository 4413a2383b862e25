"""A program or a recipe file that was written against a release keeps working."""

import dataclasses
import inspect
import pkgutil
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

import ttsray
import ttsray.steps
from ttsray.cli.app import app
from ttsray.core.model_files import ModelFile
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.steps.kinds import KINDS

RELEASED = yaml.safe_load(Path(__file__).with_name("818972a.yaml").read_text())


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_call_takes_what_it_took_and_demands_no_more(name):
    parameters = [p for p in inspect.signature(pkgutil.resolve_name(name)).parameters.values() if p.name != "self"]
    now = {str(p.replace(annotation=p.empty)) + " (keyword)" * (p.kind == p.KEYWORD_ONLY): p for p in parameters}
    positional = [text for text in RELEASED["calls"][name] if not text.endswith("(keyword)")]
    assert list(now)[: len(positional)] == positional and set(RELEASED["calls"][name]) <= set(now)
    assert all(now[text].default is not inspect.Parameter.empty for text in set(now) - set(RELEASED["calls"][name]))


def test_the_summary_and_the_errors():
    assert set(RELEASED["summary"]) <= {field.name for field in dataclasses.fields(ttsray.Summary)}
    assert issubclass(ttsray.UsageError, ttsray.TtsrayError) and issubclass(ttsray.UsageError, ValueError)


def test_the_commands_options_and_layouts():
    commands = get_command(app).commands
    for name, options in RELEASED["options"].items():
        assert set(options) <= {option for parameter in commands[name].params for option in parameter.opts}
    for layout in RELEASED["layouts"]:
        assert (
            commands["export"].make_context("export", ["out", "--layout", layout, "--to", "x"]).params["layout"]
            == layout
        )


def test_the_kinds_and_their_settings():
    for kind, settings in RELEASED["settings"].items():
        assert set(settings) <= set(KINDS[kind].model_fields)


@pytest.mark.parametrize("recipe", RELEASED["fingerprints"])
def test_an_upgrade_encodes_nothing_again(recipe):
    """With a made-up model file for each step. After adding a setting, list it in the step's `earlier_values`."""
    graph, released = Graph.of(load_recipe(recipe)), RELEASED["fingerprints"][recipe]
    for name in set(released) - {"audio"}:
        graph = graph.with_node(dataclasses.replace(graph.nodes[name], files={"weights": ModelFile("", "", name)}))
    assert released.items() <= graph.fingerprints.items()
