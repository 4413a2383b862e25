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
from ttsray.core.tables import Cells, is_null, with_columns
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


def with_stored(out: str, spec: Spec, rows: pa.Table, need: Collection[str], *, inputs_only: bool = False) -> pa.Table:
    """Add the columns that need no computing, or just those of them that the needed steps read."""
    graph, together = spec.graph, defaultdict[bytes, list[str]](list)
    read = {column for name in need for column in graph.nodes[name].reads}
    for name in graph.columns if len(rows) else ():
        if (
            (section := graph.makers[name]) in spec.computed
            and section not in need
            and (name in read or not inputs_only)
        ):
            place = (rows[column(section)].to_numpy().tobytes() for column in (shard_column, row_column))
            together[b"".join(place)].append(name)
    for columns in together.values():
        labels = [name for name in columns if name in LABELS]
        table = _read_stored_columns(out, rows, graph.makers[columns[0]], [*columns, *map(original_of, labels)])
        table = with_columns(table, **{name: _as_made(table, name) for name in labels})
        rows = with_columns(rows, **{name: table[name] for name in columns})
    return rows


def _as_made(rows: pa.Table, label: str) -> Cells:
    """An empty original stands for none."""
    made = pc.coalesce(rows[original_of(label)], rows[label])
    return pc.if_else(pc.equal(rows[original_of(label)], "").fill_null(False), None, made)


def _read_stored_columns(out: str, rows: pa.Table, section: str, columns: list[str]) -> pa.Table:
    files = rows[file_column(section)].combine_chunks().dictionary_encode()
    file_of, places = files.indices.to_numpy(), rows[row_column(section)].to_numpy()
    order = np.argsort(file_of, kind="stable")
    wanted = zip(
        files.dictionary.to_pylist(), np.split(places[order], np.cumsum(np.bincount(file_of))[:-1]), strict=True
    )
    tables = in_threads(lambda file: read_stored(out, file[0], file[1], columns), list(wanted), out)
    return pa.concat_tables(tables).take(np.argsort(order))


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
    kept, refused, places = [], [], []
    for rows in filter(len, tables):
        faults = _over_limits(rows, spec)
        verdicts = verdicts + [spec.verdict(rows.slice(row, 1), fault, LIMITS) for row, fault in faults.items()]
        textless = _without_text(rows, spec)
        verdicts += [
            spec.verdict(rows.slice(row, 1), fault, spec.graph.makers["text"]) for row, fault in textless.items()
        ]
        faults |= textless
        passes = ~np.isin(np.arange(len(rows)), list(faults))
        places.append(rows.select([BLOCK, ROW]).filter(passes))
        rows = _as_stored(rows, spec, spec.schema)
        kept.append(rows.filter(passes) if faults else rows)
        refused += [rows.filter(~passes)] if faults and are_new else []
    table = pa.concat_tables([spec.schema.empty_table(), *kept])
    if len(kept) > 1:
        table = table.take(
            pc.sort_indices(pa.concat_tables(places), [(BLOCK, "ascending"), (ROW, "ascending")])
        )  # the sources' order
    stored = filter(len, [table, *([pa.concat_tables(refused)] if refused else [])])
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
    for label in (label for label in spec.graph.made_labels if label in schema.names):
        new = rows[correction_of(label)]
        if label == "speaker":
            new = pc.coalesce(new, merged(rows[label], spec.merges))
        original = pc.if_else(new.is_valid(), rows[label].fill_null(""), None)
        rows = with_columns(rows, **{label: pc.coalesce(new, rows[label]), original_of(label): original})
    return (with_spans(rows) if spec.graph.splits else rows).select(schema.names).cast(schema)


def _without_text(rows: pa.Table, spec: Spec) -> dict[int, Rejection]:
    """A corrected text overruled the step that makes texts, and has been taken back."""
    if "text" not in spec.graph.makers or not spec.graph.nodes[spec.graph.makers["text"]].only_judges:
        return {}
    rejection = Rejection("empty_text", "it was kept only for its corrected text, which has been taken back")
    return dict.fromkeys(
        np.flatnonzero(is_null(rows["text"]) & is_null(rows[correction_of("text")])).tolist(), rejection
    )


def _over_limits(rows: pa.Table, spec: Spec) -> dict[int, Rejection]:
    """Of several faults in a row, the last one set wins."""
    limits, faults = spec.graph.recipe.limits, {}
    for column, limit in reversed(spec.graph.limited.items()) if limits.reject_over else ():
        lengths = column.count_frames(rows[column.name])
        for row in np.flatnonzero(lengths > limit).tolist():
            detail = f"{lengths[row]} {column.frames_name}, and the trainer keeps {limit}"
            faults[row] = Rejection("too_many_tokens", detail)
    if limits.reject_lost and "lost_chars" in spec.graph.makers:
        for row, lost in enumerate(rows["lost_chars"].to_pylist()):
            faults |= {row: Rejection("unknown_characters", "".join(dict.fromkeys(lost)))} if lost else {}
    return {row: fault for row, fault in faults.items() if not is_let_in(rows["audio_stamp"][row].as_py())}
