"""Which of a batch's steps run before the actor pool, in it, and after it."""

from collections.abc import Collection
from typing import NamedTuple

from ttsray.recipes.graph import Graph
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER, owner_of


class Schedule(NamedTuple):
    """Each list is in the graph's order."""

    before: list[Node]
    """In the task that decodes, so that a row that they reject costs no device time."""
    pool: list[Node]
    after: list[Node]

    @classmethod
    def of(cls, graph: Graph, need: Collection[str]) -> "Schedule":
        steps = [node for node in graph.nodes.values() if node.name in need and node.name != SEGMENTER]
        late: set[str] = set()  # the device's steps, and those that depend on one
        for node in steps:
            if node.place == "device" or late.intersection(graph.parents(node.name)):
                # What reads a recogniser's text also waits for its guesses at the language, which may undo that text.
                late |= {node.name, owner_of(node.name)}
        # A CPU step joins the actor if it lies between two of its steps, or needs the audio, which goes no further.
        # So does a quick one that comes before any of them: a row that it rejects costs no further device time.
        pooled: set[str] = set()
        for node in reversed(steps):
            is_between = node.name in pooled or (node.place == "quick" and bool(pooled))
            if node.name in late and (node.place == "device" or node.audio or is_between):
                pooled |= {node.name, *late.intersection(graph.parents(node.name))}
        return cls(
            [node for node in steps if node.name not in late],
            [node for node in steps if node.name in pooled],
            [node for node in steps if node.name in late - pooled],
        )
