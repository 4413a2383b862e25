"""Make one shard from a group of clips: fresh columns, held columns, and text tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import with_columns
from ttsray.plan.inventory import shard_keys
from ttsray.plan.spec import Layout
from ttsray.recipes.recipe import Limits
from ttsray.store.files import read_rows, write_shard
from ttsray.store.workspace import STAGED, Commit, Verdict


def assemble(
    out: str, layout: Layout, rows: pa.Table, fresh: list[str], held_text: bool = False
) -> tuple[Commit, pa.Table]:
    """``rows`` has the columns of the ``fresh`` sections; the others are fetched from the shards that hold them.

    Returns the commit that would make the shard count, and the keys of its rows.
    """
    commit = Commit(fingerprints=layout.fingerprints)
    if not len(rows):
        return commit, shard_keys(rows)
    recipe = layout.resolved.recipe
    if recipe.audio.splits:
        start_s = pc.add(rows["start_s"].fill_null(0.0), rows["_offset_s"])
        rows = with_columns(rows, start_s=start_s, end_s=pc.add(start_s, rows["duration_s"]))
    held = [section for section in layout.audio_sections if section not in fresh]
    held += ["text"] if recipe.text and held_text else []
    rows = with_columns(rows, **_held_columns(out, rows, list(layout.columns(held))))
    if recipe.text and not held_text:
        tokens = recipe.text.load(layout.resolved.parts["text"].files).encode(rows)
        rows = with_columns(rows, **dict(zip(tokens.column_names, tokens.columns, strict=True)))

    faults = _faults(rows, recipe.limits)
    for row, (reason, detail) in faults.items():
        stamp = rows["row_stamp"][row].as_py()
        commit.verdicts.append(Verdict(stamp=stamp, scope=layout.row_scope, reason=reason, detail=detail))
    table = rows.select(layout.schema.names).cast(layout.schema)
    if faults:
        table = table.filter(np.isin(np.arange(len(table)), list(faults), invert=True))
    if len(table):
        commit.shards.append(write_shard(out, STAGED, table))
    return commit, shard_keys(table)


def _held_columns(out: str, rows: pa.Table, columns: list[str]) -> dict[str, pa.ChunkedArray]:
    if not columns:
        return {}
    shards = rows["_shard"].combine_chunks().dictionary_encode()
    shard_of, row_of = shards.indices.to_numpy(), rows["_shard_row"].to_numpy()
    names = enumerate(shards.dictionary.to_pylist())
    table = pa.concat_tables(read_rows(f"{out}/{name}", row_of[shard_of == shard], columns) for shard, name in names)
    table = table.take(np.argsort(np.argsort(shard_of, kind="stable")))
    return {name: table[name] for name in columns}


def _faults(rows: pa.Table, limits: Limits) -> dict[int, tuple[str, str]]:
    """The reason and detail for each row that its tokens rule out. Of several, the last one set wins."""
    faults: dict[int, tuple[str, str]] = {}
    for kind, limit in (("speech", limits.speech_tokens), ("text", limits.text_tokens)):
        if limits.reject_over and limit and f"{kind}_tokens" in rows.column_names:
            lengths = pc.list_value_length(rows[f"{kind}_tokens"]).to_numpy()
            for row in np.flatnonzero(lengths > limit).tolist():
                faults[row] = "too_many_tokens", f"{lengths[row]} {kind} ids, and the trainer keeps {limit}"
    if "text_tokens" in rows.column_names:
        if limits.reject_lost:
            for row, lost in enumerate(rows["lost_chars"].to_pylist()):
                faults |= {row: ("unknown_characters", "".join(dict.fromkeys(lost)))} if lost else {}
        for row in np.flatnonzero(pc.list_value_length(rows["text_tokens"]).to_numpy() == 0).tolist():
            faults[row] = "empty_text", "the text gives no token"
    return faults
