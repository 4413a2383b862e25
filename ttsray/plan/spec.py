"""What a run is to make: the graph's columns beside the source's, and what each kind of rejection depends on."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from ttsray.core import conventions
from ttsray.core.digest import digest
from ttsray.core.errors import Rejection
from ttsray.core.rows import (
    AUDIO_REF_COLUMNS,
    LABELS,
    LANGUAGE_CODE,
    PASSING,
    ROW_SCHEMA,
    STAMPS,
    WORKER_CRASH,
    correction_of,
    original_of,
)
from ttsray.core.tables import Cells
from ttsray.plan.naming import Naming
from ttsray.plan.stamps import stamp
from ttsray.recipes.graph import Graph
from ttsray.recipes.section import ACOUSTICS, MEASURES, SEGMENTER
from ttsray.steps.step import Sidecar
from ttsray.store import upgrade
from ttsray.store.journal import Verdict
from ttsray.store.workspace import SCHEMA_KEY

LIMITS = "limits"
_RUN, _RECIPE, _FIRST_RELEASE = "this run", "the recipe", "the first release"

_HEAVY_BYTES_PER_S = 50_000


class Scope(NamedTuple):
    """A rejection holds for as long as the recipe gives this id, and the row keeps its values in these columns."""

    id: str
    columns: tuple[str, ...]
    retried: tuple[str, ...] = ()
    """Reasons that hold no longer."""

    def stamps(self, rows: pa.Table) -> Cells:
        return rows[self.columns[0]] if len(self.columns) == 1 else stamp(rows, self.columns)


@dataclass(frozen=True)
class Spec:
    """Everything is worked out by ``of``, on the driver, so that a worker needs no step's code to use it."""

    graph: Graph
    naming: Naming
    run_id: str
    schema: pa.Schema
    fingerprints: dict[str, str]
    scopes: dict[str, Scope]
    """By who rejects: a section, or the limits."""
    merges: Mapping[str, str]
    """Where a step makes the speaker: the label that the user gives to all clips for which it makes another."""

    @classmethod
    def of(cls, graph: Graph, naming: Naming, run_id: str, merges: Mapping[str, str] | None = None) -> "Spec":
        schema = _schema(graph, naming.carried)
        layout = digest([(field.name, str(field.type)) for field in schema], _rejecting_limits(graph))
        fingerprints = graph.fingerprints | {SCHEMA_KEY: layout}
        scopes = _scopes(graph, fingerprints, run_id)
        merges = merges if merges and "speaker" in graph.makers else {}
        return cls(graph, naming, run_id, schema, fingerprints, scopes, merges)

    def with_graph(self, graph: Graph) -> "Spec":
        return self.of(graph, self.naming, self.run_id, self.merges)

    @property
    def carried(self) -> pa.Schema:
        return self.naming.carried

    @property
    def planned(self) -> list[str]:
        """The stored columns, beside a row's own fields, that come with the plan."""
        return [*self.carried.names, *map(correction_of, self.graph.made_labels)]

    @functools.cached_property
    def computed(self) -> frozenset[str]:
        """The sections that workers compute. The others' columns come with the plan."""
        return frozenset(name for name, node in self.graph.nodes.items() if node.place != "plan")

    @functools.cached_property
    def computed_in_order(self) -> list[str]:
        return sorted(self.computed)

    @functools.cached_property
    def reads(self) -> dict[str, tuple[str, ...]]:
        """The source's columns that some costly step depends on, by the name of the column that holds their stamp."""
        reads = {}
        for section in self.computed_in_order:
            for key in self.row_key(section):
                if key != "row_stamp":
                    reads[key] = self.graph.source_columns(section)
        return reads

    @functools.cached_property
    def heard_keys(self) -> dict[str, str]:
        """For the keys of ``reads`` that follow from the recogniser's language, the name of a second stamp.

        That one has the language which the stored row was heard in, in the place of the one that was asked for. So a
        clip whose language was guessed is not recognised again when the plan comes to the same language.
        """
        if not self.graph.recogniser:
            return {}
        others = self.graph.readers_beside_recogniser(LANGUAGE_CODE)
        keys_of_others = {key for section in others for key in self.row_key(section)}
        keys = [key for key, columns in self.reads.items() if LANGUAGE_CODE in columns]
        return {key: f"{key}_heard" for key in keys if key not in keys_of_others}

    def row_key(self, section: str) -> tuple[str, ...]:
        """What must be equal, beside the audio, for a stored row to have this section's values for a clip."""
        return _row_key(self.graph, section)

    @functools.cached_property
    def by_content(self) -> list[str]:
        """The sections whose values are found again by the audio's samples, wherever the file now lies."""
        nodes = self.graph.nodes.values()
        readers = [node.name for node in nodes if any(isinstance(signal, Sidecar) for signal in node.signals)]
        sections = self.computed - self.graph.with_dependents(readers)
        return [name for name in sorted(sections) if "row_stamp" not in self.row_key(name)]

    def made_by_models(self, stored: Mapping[str, str]) -> dict[str, str]:
        """Those of a shard's fingerprints whose columns cost more than decoding does."""
        nodes = self.graph.nodes.values()
        free = {node.name for node in nodes if node.place in ("quick", "plan") or node.section.kind == ACOUSTICS}
        return {name: value for name, value in stored.items() if name not in (*free, SEGMENTER, MEASURES, SCHEMA_KEY)}

    @functools.cached_property
    def bytes_per_s(self) -> float:
        """Roughly what a second of audio stores, as far as the columns declare their rates."""
        columns = self.graph.columns.values()
        return sum(4 * math.prod(filter(None, column.shape)) * (column.frames_per_s or 0) for column in columns)

    @property
    def is_heavy(self) -> bool:
        """Whether rows are as large as audio, so that even a few are too much for the driver."""
        return self.bytes_per_s > _HEAVY_BYTES_PER_S

    def missing(self, stored: Mapping[str, str]) -> frozenset[str]:
        """The sections that a shard with these fingerprints lacks."""
        values = _values(stored)
        return frozenset(name for name in self.computed if self.fingerprints[name] not in values)

    def matches(self, stored: Mapping[str, str]) -> bool:
        return _values(stored) == set(self.fingerprints.values())

    def is_quick(self, sections: Collection[str]) -> bool:
        return all(self.graph.nodes[name].place == "quick" for name in sections)

    def reads_corpus(self, sections: Collection[str]) -> bool:
        """The measures read every clip that the segmenter does."""
        return any(self.graph.nodes[name].signals for name in sections)

    def encodes(self, sections: Collection[str]) -> bool:
        """Whether a row that needs these sections counts as encoded."""
        return any(self.graph.nodes[name].encodes for name in sections)

    def verdict(self, row: pa.Table, rejection: Rejection, by: str) -> Verdict:
        """``by`` is a section, or ``LIMITS``. Nobody knows which step killed a worker, so any change ends that."""
        if rejection.reason in PASSING:
            by = _RUN
        elif rejection.reason == WORKER_CRASH:
            by = _RECIPE
        scope = self.scopes[by]
        row_stamp = scope.stamps(row)[0].as_py()
        return Verdict(stamp=row_stamp, scope=scope.id, reason=rejection.reason, detail=rejection.detail)


def _rejecting_limits(graph: Graph) -> list[object]:
    """For a digest. Datasets store it, so its form must stay."""
    limits = graph.recipe.limits
    lengths = [limit if name in conventions.LIMITED else [name, limit] for name, limit in limits.by_column.items()]
    return [limits.reject_lost, limits.reject_over and lengths]


def _scopes(graph: Graph, fingerprints: Mapping[str, str], run_id: str) -> dict[str, Scope]:
    """Where several verdicts hold for a clip, that of the earliest scope gives its reason."""
    by_audio, by_row = ("audio_stamp",), ("row_stamp",)
    limited = [*graph.recipe.limits.by_column, "lost_chars"]
    of_limited = [fingerprints[graph.makers[name]] for name in limited if name in graph.makers]
    of_recipe = {name: value for name, value in fingerprints.items() if name != MEASURES}
    scopes = {name: Scope(fingerprints[name], (*by_audio, *_row_key(graph, name))) for name in graph.nodes}
    return scopes | {
        SEGMENTER: Scope(graph.segmenter.settings_digest(), by_audio),
        LIMITS: Scope(digest(_rejecting_limits(graph), of_limited), by_row),
        _RUN: Scope(run_id, by_row),
        _RECIPE: Scope(digest(of_recipe), by_row),
        _FIRST_RELEASE: Scope(_first_audio_scope(graph), by_audio, retried=upgrade.FIRST_RETRIED),
    }


def _row_key(graph: Graph, section: str) -> tuple[str, ...]:
    """A quick step runs again on any edit of its row, which spares every run the stamping of all transcripts."""
    columns = graph.source_columns(section)
    if not columns:
        return ()
    return ("row_stamp",) if graph.nodes[section].place in ("quick", "plan") else (f"_reads_{digest(columns)}",)


def _schema(graph: Graph, carried: pa.Schema) -> pa.Schema:
    fields = {name: ROW_SCHEMA.field(name).type for name in ("id", "audio", *LABELS)} | {"duration_s": pa.float64()}
    fields |= {name: column.type for name, column in graph.columns.items()}
    fields |= {"recording": pa.string()} if graph.splits else {}
    fields |= {name: ROW_SCHEMA.field(name).type for name in AUDIO_REF_COLUMNS}
    fields |= {field.name: field.type for field in carried}
    fields |= {name(label): pa.string() for label in graph.made_labels for name in (correction_of, original_of)}
    return pa.schema(fields | dict.fromkeys(STAMPS, pa.string()))


def _values(stored: Mapping[str, str]) -> set[str]:
    values = set(stored.values())
    if SEGMENTER in stored and MEASURES not in stored:
        values.add(upgrade.implied_measures(stored[SEGMENTER]))
    return values


def _first_audio_scope(graph: Graph) -> str:
    nodes = [graph.nodes[name] for name in upgrade.FIRST_AUDIO_SECTIONS if name in graph.nodes]
    prints = [graph.fingerprints[node.name] for node in nodes if node.place != "plan"]
    return upgrade.first_audio_scope(graph.segmenter.section.part.model_dump(mode="json"), prints)
