"""Make one shard from a group of clips: their fresh columns, and those that other shards hold for them."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import Rejection
from ttsray.core.tables import with_columns
from ttsray.execute import loaded
from ttsray.execute.worksheet import Worksheet
from ttsray.plan.inventory import shard_keys
from ttsray.plan.plan import Need
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import LIMITS, Spec
from ttsray.store.files import read_rows, write_shard
from ttsray.store.workspace import STAGED, Commit, Verdict


def with_held(out: str, spec: Spec, rows: pa.Table, need: Collection[str], *, inputs_only: bool = False) -> pa.Table:
    """Add the columns that need no computing, or just those of them that the needed steps read."""
    graph = spec.graph
    read = {column for name in need for column in graph.nodes[name].reads}
    held = spec.computed.difference(need)
    columns = [name for name in graph.columns if graph.makers[name] in held and (name in read or not inputs_only)]
    if not (columns and len(rows)):
        return rows
    shards = rows["_shard"].combine_chunks().dictionary_encode()
    shard_of, row_of = shards.indices.to_numpy(), rows["_shard_row"].to_numpy()
    names = enumerate(shards.dictionary.to_pylist())
    table = pa.concat_tables(read_rows(f"{out}/{name}", row_of[shard_of == shard], columns) for shard, name in names)
    table = table.take(np.argsort(np.argsort(shard_of, kind="stable")))
    return with_columns(rows, **{name: table[name] for name in columns})


def rewrite(out: str, spec: Spec, needs: Sequence[Need], rows: pa.Table) -> tuple[Commit, pa.Table]:
    """For clips that lack nothing, or only the columns of quick steps."""
    tables, verdicts = [], []
    for number in pc.unique(rows["_need"]).to_pylist():
        sheet = Worksheet(with_held(out, spec, rows.filter(pc.equal(rows["_need"], number)), needs[number]))
        for node in Schedule.of(spec.graph, needs[number]).before:
            sheet.run(node, loaded.load(node), range(len(sheet.rows)))
        table, rejected = sheet.finish(spec)
        tables.append(table)
        verdicts += rejected
    return store(out, spec, tables, verdicts)


def store(out: str, spec: Spec, tables: Sequence[pa.Table], verdicts: list[Verdict]) -> tuple[Commit, pa.Table]:
    """Write rows that have all their columns. Returns the commit that would make the shard count, and its keys."""
    stored = [spec.schema.empty_table()]
    for rows in filter(len, tables):
        sheet = Worksheet(rows)
        sheet.reject(_over_limits(rows, spec), LIMITS)
        rows, rejected = sheet.finish(spec)
        verdicts = verdicts + rejected
        if spec.graph.splits:
            start_s = pc.add(rows["start_s"].fill_null(0.0), rows["_offset_s"])
            rows = with_columns(rows, start_s=start_s, end_s=pc.add(start_s, rows["duration_s"]))
        stored.append(rows.select(spec.schema.names).cast(spec.schema))
    table = pa.concat_tables(stored)
    shards = [write_shard(out, STAGED, table)] if len(table) else []
    return Commit(fingerprints=spec.fingerprints, shards=shards, verdicts=verdicts), shard_keys(table)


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
    return faults
