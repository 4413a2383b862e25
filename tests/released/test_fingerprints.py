"""A step whose fingerprint changed would have every user encode their corpus again."""

import dataclasses
from pathlib import Path

import pytest
import yaml

from ttsray.core.model_files import ModelFile
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe

RELEASED = yaml.safe_load(Path(__file__).with_name("fingerprints.yaml").read_text())
MENDED = {("bed3f8d", "transcribe"): {"text", "speaker"}}
"""The sections that gave wrong values, and those that follow from them. None of them runs a model."""


@pytest.mark.parametrize(("release", "recipe"), [(release, name) for release in RELEASED for name in RELEASED[release]])
def test_an_upgrade_encodes_nothing_again(release, recipe):
    """With a made-up model file for each step. After adding a setting, list it in the step's `earlier_values`."""
    graph, released = Graph.of(load_recipe(recipe)), RELEASED[release][recipe]
    for name in set(released) - {"audio"}:
        graph = graph.with_node(dataclasses.replace(graph.nodes[name], files={"weights": ModelFile("", "", name)}))
    changed = {name for name, fingerprint in released.items() if graph.fingerprints[name] != fingerprint}
    assert changed == MENDED.get((release, recipe), set())
