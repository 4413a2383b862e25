"""A recipe's steps, ordered by their inputs, and the fingerprints that follow from that order."""

import functools
import graphlib
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ttsray.core import conventions, storage
from ttsray.core.columns import Column
from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LABELS, LANGUAGE_CODE, LANGUAGE_GUESSES, correction_of
from ttsray.recipes.node import Node
from ttsray.recipes.recipe import Recipe
from ttsray.recipes.section import MEASURES, SEGMENTER, Section, owner_of
from ttsray.steps.recogniser import Recogniser
from ttsray.steps.segmenter import Segmenter
from ttsray.steps.step import SourceAudio, Step
from ttsray.text.files import TEXT_FILE


@dataclass(frozen=True)
class Graph:
    recipe: Recipe
    nodes: dict[str, Node]
    """The segmenter first, and each step after those that it reads."""
    makers: dict[str, str]
    """The section that makes each column."""
    splits: bool

    @classmethod
    def of(cls, recipe: Recipe, source_texts: Collection[str] = ()) -> Self:
        """Refuses a recipe that cannot run on any corpus. No model file is looked for yet.

        ``source_texts`` are the source's columns of text, once it has been read.
        """
        sections = [Section(MEASURES, "measures"), *recipe.sections.values(), *_companions(recipe)]
        nodes = {section.name: Node.of(section) for section in sections}
        makers = _makers(nodes.values())
        nodes = {name: _with_optional_inputs(node, {*makers, *source_texts}) for name, node in nodes.items()}
        if "language" in makers:
            nodes = {name: _reading_made_language(node) for name, node in nodes.items()}
        splits = nodes[SEGMENTER].part(Segmenter).splits
        graph = cls(recipe, {name: nodes[name] for name in _order(nodes, makers)}, makers, splits)
        graph._check()
        return graph

    def with_files(self, models: str | os.PathLike[str] | None, only: Collection[str] | None = None) -> Self:
        """Find, and if need be download, the model files. A wrong one is refused here, before any work."""
        graph = self
        for node in self.nodes.values():
            if only is None or node.name in only:
                own = node.section.origin is None and owner_of(node.name) not in self.recipe.chosen_models
                graph = graph.with_node(find_files(node, models, by_name=own))
        return graph

    def with_node(self, node: Node) -> Self:
        return replace(self, nodes=self.nodes | {node.name: node})

    @property
    def segmenter(self) -> Node:
        return self.nodes[SEGMENTER]

    @property
    def recogniser(self) -> Node | None:
        """The step that listens in the language that the plan gives it."""
        readers = (node for node in self.nodes.values() if LANGUAGE_CODE in node.reads)
        return next((node for node in readers if isinstance(node.section.part, Recogniser)), None)

    @property
    def settles_languages(self) -> bool:
        """Whether the clips of recordings get their languages from the recogniser's guesses."""
        return LANGUAGE_GUESSES in self.makers and self.recogniser is not None

    @property
    def needs_text(self) -> bool:
        return any("text" in self.source_columns(name) for name in self.nodes)

    @property
    def takes_recordings(self) -> bool:
        return any(TEXT_FILE in node.reads for node in self.nodes.values())

    @property
    def made_labels(self) -> list[str]:
        return [name for name in LABELS if name in self.makers]

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """In stored order, which does not depend on the order of the recipe's sections."""

        def rank(node: Node) -> tuple[int, str]:
            order = (*conventions.SECTIONS, None, SEGMENTER, MEASURES)
            return order.index(node.name if node.name in order else None), node.outputs[0].name

        made = [column for node in sorted(self.nodes.values(), key=rank) for column in node.outputs]
        return {column.name: column for column in conventions.complete(made)}

    @property
    def limited(self) -> dict[Column, int]:
        """The columns that the trainer cuts, and the frames that it keeps of each."""
        columns = {name: column for name, column in self.columns.items() if column.frame_axis is not None}
        return {columns[name]: limit for name, limit in self.recipe.limits.lengths.items() if name in columns}

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """By section. Equal fingerprints mean equal values, whatever the sections are called.

        Stored datasets hold these, so the way in which they are put together must stay.
        """
        audio = self.segmenter.own_fingerprint()
        prints = {SEGMENTER: digest(audio, audio)}
        for node in list(self.nodes.values())[1:]:
            inputs = [prints[SEGMENTER] if isinstance(signal, SourceAudio) else audio for signal in node.signals]
            inputs += [audio] if node.place == "plan" else [prints[name] for name in self.parents(node.name)]
            prints[node.name] = digest(node.own_fingerprint(), *inputs) if inputs else node.own_fingerprint()
        return prints

    def parents(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.makers[column] for column in self.nodes[name].reads if column in self.makers))

    def with_dependents(self, sections: Iterable[str]) -> set[str]:
        """These sections, and all that depend on one of them."""
        found = set(sections)
        for name in self.nodes:
            if found.intersection(self.parents(name)):
                found.add(name)
        return found

    def readers_beside_recogniser(self, *columns: str) -> set[str]:
        """The sections that depend on any of these columns other than through the recogniser."""
        others = [node for node in self.nodes.values() if node is not self.recogniser]
        return self.with_dependents(node.name for node in others if set(columns).intersection(node.reads))

    def source_columns(self, name: str) -> tuple[str, ...]:
        """The columns known while planning that a step depends on, itself or through others."""
        return self._source_columns[name]

    @functools.cached_property
    def _source_columns(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, set[str]] = {}
        for name, node in self.nodes.items():
            own = {read for read in node.reads if read not in self.makers or self._is_numbered(read)}
            own.update(correction_of(read) for read in node.reads if read in self.made_labels)
            found[name] = own.union(*(found[parent] for parent in self.parents(name)))
        return {name: tuple(sorted(columns)) for name, columns in found.items()}

    def check_inputs(self, source: Collection[str]) -> None:
        """Refuse a step that reads what neither a step makes nor the source has."""
        available = list(dict.fromkeys([*source, *self.columns]))
        for node in list(self.nodes.values())[1:]:
            with node.section.answering("cannot be used", UsageError):
                node.part(Step).check_inputs(available)
            if unknown := [column for column in node.reads if column not in available]:
                others = ", ".join(column for column in available if self.makers.get(column) != node.name)
                raise UsageError(
                    f"{node.section.title} reads {unknown[0]}, which no step makes and the source lacks. "
                    f"The columns are: {others}."
                )

    def _is_numbered(self, column: str) -> bool:
        return self.nodes[self.makers[column]].place == "plan"

    def _check(self) -> None:
        for node in self.nodes.values():
            if self.splits and "text" in node.reads and "text" not in self.makers:
                raise UsageError(f"A transcript cannot follow its recording into slices. Add --set {node.name}=null.")
            if node.place == "plan" and (parents := self.parents(node.name)):
                raise UsageError(f"{node.section.title} numbers only the source's labels, not those of {parents[0]}.")
        lengths = [node.name for node in self.nodes.values() for column in node.outputs if column.is_length]
        if len(lengths) > 1:
            raise UsageError(f"The steps {' and '.join(lengths)} each declare a length. Keep is_length on one column.")
        varying = [column.name for column in self.columns.values() if column.frame_axis is not None]
        for name in varying:
            for taken in (f"{name}_lengths", f"{name}_mask", f"{name}_shapes"):
                if taken in self.makers:
                    title = self.nodes[self.makers[taken]].section.title
                    raise UsageError(f"{title} makes {taken}, which a batch has already for {name}. Rename it.")
        for name in self.recipe.limits.model_extra or ():
            if name not in (*varying, *conventions.LIMITED):
                choices = ", ".join([*varying, "reject_over", "reject_lost"])
                raise UsageError(f"There is no setting limits.{name}. The settings are: {choices}.")


def find_files(node: Node, models: str | os.PathLike[str] | None, *, by_name: bool) -> Node:
    folder = None if models is None else Path(storage.absolute(models))
    if folder and not folder.is_dir():
        raise UsageError(f"--models {models} is no folder on this machine.")
    with node.section.answering("cannot be used", UsageError):
        files = node.section.part.find_files(ModelFinder(folder, by_name))
    return node.with_files(files)


def _companions(recipe: Recipe) -> Iterator[Section]:
    segmenter = recipe.sections[SEGMENTER].part
    for name, section in recipe.sections.items():
        for key, fields in section.part.companions(segmenter).items():
            yield Section.of(f"{name}.{key}", fields)


def _with_optional_inputs(node: Node, available: Collection[str]) -> Node:
    part = node.section.part
    optional = part.optional_inputs() if isinstance(part, Step) else ()
    return replace(node, reads=(*node.reads, *(column for column in optional if column in available)))


def _reading_made_language(node: Node) -> Node:
    """The plan cannot know a language that a step makes."""
    reads = ("language" if column == LANGUAGE_CODE else column for column in node.reads)
    return replace(node, reads=tuple(dict.fromkeys(reads)))


def _makers(nodes: Iterable[Node]) -> dict[str, str]:
    makers: dict[str, str] = {}
    for node in nodes:
        for column in node.outputs:
            if other := makers.get(column.name):
                if other == node.name:
                    raise UsageError(f"{node.section.title} declares the column {column.name} twice.")
                raise UsageError(f"The steps {other} and {node.name} both make {column.name}. Keep it in one of them.")
            makers[column.name] = node.name
    return makers


def _order(nodes: dict[str, Node], makers: dict[str, str]) -> list[str]:
    before = {}
    for name in sorted(nodes.keys() - {SEGMENTER}):
        parents = {makers[column] for column in nodes[name].reads if column in makers}
        before[name] = [SEGMENTER, *sorted(parents)]
    try:
        return list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        links = []
        for reader, maker in itertools.pairwise(cycle):
            column = next(column for column in nodes[reader].reads if makers.get(column) == maker)
            links.append((reader, column, maker))
        story = ", and ".join(f"{reader} reads {column} from {maker}" for reader, column, maker in links)
        labels = [column for _, column, _ in links if column in LABELS]
        advice = f" The source's own {labels[0]} is in source_{labels[0]}." if labels else ""
        raise UsageError(f"The steps form a cycle, so none of them can start: {story}.{advice}") from None
