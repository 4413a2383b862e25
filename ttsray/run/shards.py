"""Make one shard from a group of clips: their fresh columns, and those that other shards hold for them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import Rejection
from ttsray.core.let_in import is_let_in
from ttsray.core.rows import LABELS, correction_of, original_of
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, equals, is_null, take_rows, with_columns
from ttsray.core.threads import in_threads
from ttsray.plan.blocks import BLOCK, ROW, by_need, file_column, row_column, shard_column
from ttsray.plan.clips import with_spans
from ttsray.plan.corrections.apply import merged
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import LIMITS, Spec
from ttsray.run import loaded
from ttsray.run.worksheet import Worksheet
from ttsray.store.files import read_stored, write_shard
from ttsray.store.journal import Commit, Verdict
from ttsray.store.workspace import SCHEMA_KEY, STAGED

_Fault = tuple[int, Rejection, str]
"""A row, why it is rejected, and by what."""


def with_stored(out: str, spec: Spec, rows: pa.Table, need: Collection[str], *, inputs_only: bool = False) -> pa.Table:
    """Add the columns that need no computing, or just those of them that the needed steps read."""
    if not len(rows):
        return rows
    graph = spec.graph
    stored_sections = spec.computed.difference(need)
    read = {column for name in need for column in graph.nodes[name].reads}
    together = defaultdict(list)  # the columns that lie in the same rows of the same shards
    for name in graph.columns:
        section = graph.makers[name]
        if section in stored_sections and (name in read or not inputs_only):
            place = rows[shard_column(section)].to_numpy().tobytes(), rows[row_column(section)].to_numpy().tobytes()
            together[place].append(name)
    for columns in together.values():
        labels = [name for name in columns if name in LABELS]
        table = _read_stored_columns(out, rows, graph.makers[columns[0]], [*columns, *map(original_of, labels)])
        table = with_columns(table, **{name: _as_made(table, name) for name in labels})
        rows = with_columns(rows, **{name: table[name] for name in columns})
    return rows


def _as_made(rows: pa.Table, label: str) -> Cells:
    """An empty original stands for none."""
    made = pc.coalesce(rows[original_of(label)], rows[label])
    return pc.if_else(equals(rows[original_of(label)], ""), None, made)


def _read_stored_columns(out: str, rows: pa.Table, section: str, columns: list[str]) -> pa.Table:
    files = rows[file_column(section)].combine_chunks().dictionary_encode()
    file_numbers = files.indices.to_numpy()
    order = np.argsort(file_numbers, kind="stable")
    places = rows[row_column(section)].to_numpy()[order]
    places_by_file = np.split(places, np.cumsum(np.bincount(file_numbers))[:-1])
    wanted = list(zip(files.dictionary.to_pylist(), places_by_file, strict=True))
    tables = in_threads(lambda file: read_stored(out, file[0], file[1], columns), wanted, out)
    return take_rows(pa.concat_tables(tables), np.argsort(order))


def rewrite(out: str, scratch: Scratch, spec: Spec, clips: str) -> Commit:
    """For clips that lack nothing, or only the columns of quick steps."""
    rows, tables, verdicts = scratch.get(clips), [], []
    for need, which in by_need(rows, spec):
        sheet = Worksheet(with_stored(out, spec, rows.filter(which), need))
        for node in Schedule.of(spec.graph, need).before:
            sheet.run(node, loaded.load(node), range(len(sheet.rows)))
        table, rejected = sheet.finish(spec)
        tables.append(table)
        verdicts += rejected
    return store(out, spec, tables, verdicts, are_new=False)


def store(out: str, spec: Spec, tables: Sequence[pa.Table], verdicts: list[Verdict], *, are_new: bool) -> Commit:
    """Write rows that have all their columns. Returns the commit that would make them count.

    New rows that a limit rejects get a shard of their own, which ends in the attic: the limit may be lifted.
    """
    verdicts = list(verdicts)
    kept, refused, places = [], [], []
    for rows in filter(len, tables):
        passes = np.ones(len(rows), bool)
        for row, fault, by in (*_over_limits(rows, spec), *_without_text(rows, spec)):
            verdicts.append(spec.verdict(rows.slice(row, 1), fault, by))
            passes[row] = False
        places.append(rows.select([BLOCK, ROW]).filter(passes))
        rows = _as_stored(rows, spec, spec.schema)
        kept.append(rows if passes.all() else rows.filter(passes))
        if are_new and not passes.all():
            refused.append(rows.filter(~passes))
    if len(kept) > 1:
        in_source_order = pc.sort_indices(pa.concat_tables(places), [(BLOCK, "ascending"), (ROW, "ascending")])
        kept = [pa.concat_tables(kept).take(in_source_order)]
    stored = [pa.concat_tables(parts) for parts in (kept, refused) if any(map(len, parts))]
    shards = [write_shard(out, STAGED, rows, spec.fingerprints) for rows in stored]
    return Commit(fingerprints=spec.fingerprints, shards=shards, verdicts=verdicts)


def store_unfinished(out: str, spec: Spec, rows: pa.Table, lacking: Collection[str]) -> Commit:
    """Rows that a late step rejected. They end in the attic, with what the models made of them."""
    left_out = {name for name, section in spec.graph.makers.items() if section in lacking}
    left_out |= set(map(original_of, left_out))
    rows = _as_stored(rows, spec, pa.schema(field for field in spec.schema if field.name not in left_out))
    prints = {name: value for name, value in spec.fingerprints.items() if name not in (*lacking, SCHEMA_KEY)}
    return Commit(fingerprints=prints, shards=[write_shard(out, STAGED, rows, prints)])


def _as_stored(rows: pa.Table, spec: Spec, schema: pa.Schema) -> pa.Table:
    for label in spec.graph.made_labels:
        if label not in schema.names:
            continue
        new = rows[correction_of(label)]
        if label == "speaker":
            new = pc.coalesce(new, merged(rows[label], spec.merges))
        original = pc.if_else(new.is_valid(), rows[label].fill_null(""), None)
        rows = with_columns(rows, **{label: pc.coalesce(new, rows[label]), original_of(label): original})
    return (with_spans(rows) if spec.graph.splits else rows).select(schema.names).cast(schema)


def _without_text(rows: pa.Table, spec: Spec) -> list[_Fault]:
    """A corrected text overruled the step that makes texts, and has been taken back."""
    maker = spec.graph.makers.get("text")
    if not maker or not spec.graph.nodes[maker].only_judges:
        return []
    rejection = Rejection("empty_text", "it was kept only for its corrected text, which has been taken back")
    lacks_text = is_null(rows["text"]) & is_null(rows[correction_of("text")])
    return [(row, rejection, maker) for row in np.flatnonzero(lacks_text).tolist()]


def _over_limits(rows: pa.Table, spec: Spec) -> list[_Fault]:
    """Of several faults in a row, the last one set wins."""
    limits = spec.graph.recipe.limits
    faults = {}
    if limits.reject_over:
        for column, limit in reversed(spec.graph.limited.items()):
            lengths = column.count_frames(rows[column.name])
            for row in np.flatnonzero(lengths > limit).tolist():
                detail = f"{lengths[row]} {column.frames_name}, and the trainer keeps {limit}"
                faults[row] = Rejection("too_many_tokens", detail)
    if limits.reject_lost and "lost_chars" in spec.graph.makers:
        for row, lost in enumerate(rows["lost_chars"].to_pylist()):
            if lost:
                faults[row] = Rejection("unknown_characters", "".join(dict.fromkeys(lost)))
    return [(row, fault, LIMITS) for row, fault in faults.items() if not is_let_in(rows["audio_stamp"][row].as_py())]
