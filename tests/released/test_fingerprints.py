"""A step whose fingerprint changed would have every user encode their corpus again."""

import dataclasses
from pathlib import Path

import pytest
import yaml

from ttsray.core.model_files import ModelFile
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe

RELEASED = yaml.safe_load(Path(__file__).with_name("fingerprints.yaml").read_text())


@pytest.mark.parametrize(("release", "recipe"), [(release, name) for release in RELEASED for name in RELEASED[release]])
def test_an_upgrade_encodes_nothing_again(release, recipe):
    """With a made-up model file for each step. After adding a setting, list it in the step's `earlier_values`."""
    graph, released = Graph.of(load_recipe(recipe)), RELEASED[release][recipe]
    for name in set(released) - {"audio"}:
        graph = graph.with_node(dataclasses.replace(graph.nodes[name], files={"weights": ModelFile("", "", name)}))
    assert released.items() <= graph.fingerprints.items()
