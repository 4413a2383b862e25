"""The columns that the page shows, for the kept rows and for those that a run has dropped or rejected."""

import contextlib
import mmap
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import AUDIO_REF_COLUMNS, DROPPED, LABELS, VOICE, original_of
from ttsray.core.tables import positions_in, take_or_null, with_columns, with_null_columns
from ttsray.store import attic
from ttsray.store.corrections.bindings import Binding
from ttsray.store.corrections.sheet import TIMES
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import read_table

SCORES = ("quality", "second_voice", "cer")
_MADE = (*LABELS, VOICE, "asr_text", "asr_language", *SCORES)
_PLACE = ("recording", *AUDIO_REF_COLUMNS, "duration_s")
COLUMNS = ("id", *_MADE, *_PLACE)
_STORED = (*COLUMNS, *map(original_of, LABELS))


def kept_rows(dataset: StoredDataset) -> pa.Table:
    """By way of a temporary file, so that only the pages in use take memory."""
    stored = dataset.schema()
    schema = pa.schema(filter(_is_shown, stored))
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for table in dataset.tables([name for name in stored.names if name in _STORED]):
                writer.write_table(_listed(table, schema))
        file.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def nameable(rejected: pa.Table, kept: pa.Table) -> pa.Table:
    """The rejected rows that a correction can name. Of several rows with one id, it names the first."""
    if not rejected:
        return rejected
    ids = rejected["id"]
    kept_too = kept["id"].filter(pc.is_in(kept["id"], ids))
    is_first = positions_in(ids, ids) == np.arange(len(ids))
    return rejected.filter(is_first & (positions_in(ids, kept_too) < 0))


def left_out_rows(dataset: StoredDataset, rejected: pa.Table, kept: pa.Table, bindings: Sequence[Binding]) -> pa.Table:
    """With the columns of ``kept``. What the rejection does not say comes from the attic."""
    rows, is_dropped = _listed(rejected, kept.schema), pc.equal(rejected["reason"], DROPPED)
    for earlier in _in_attic(dataset, rows):
        if "text" in earlier.column_names:  # a rule may have rejected the row for the very text that it had
            earlier = with_columns(earlier, text=pc.if_else(is_dropped, earlier["text"], None))
        rows = _filled(rows, earlier, _MADE if "audio" in rejected.column_names else COLUMNS)
    if dataset.info.section_of("speaker") and VOICE in rows.column_names:
        rows = with_columns(rows, speaker=pc.coalesce(rows["speaker"], rows[VOICE]))
    if "text" in rows.column_names:
        lacking = rows["id"].filter(pc.and_(is_dropped, rows["text"].is_null()))
        copies = _kept_copies(dataset, rows["id"], set(lacking.to_pylist()), bindings)
        rows = _filled(rows, take_or_null(kept, copies), _MADE) if (copies >= 0).any() else rows
    return rows


def uncorrected(table: pa.Table, bindings: Sequence[Binding], dataset: StoredDataset) -> pa.Table:
    """With the sources' labels and the segmenter's cuts in place of corrections, which the files may no longer hold."""
    originals: dict[str, dict[str, str | float | None]] = {name: {} for name in (*LABELS, *TIMES, "duration_s")}
    for binding in bindings:
        field, cut = binding.edit.field, binding.target and binding.target.cut
        if field in LABELS and not dataset.info.section_of(field) and binding.originals:
            originals[field].update(zip(binding.clips, binding.originals, strict=True))
        elif field in TIMES and cut:
            for name in (*TIMES, "duration_s"):
                originals[name].update(dict.fromkeys(binding.clips, getattr(cut, name)))
    for name, by_id in originals.items():
        if by_id and name in table.column_names:
            found = positions_in(table["id"], pa.array(by_id, pa.string()))
            given = take_or_null(pa.array(by_id.values(), table[name].type), found)
            table = with_columns(table, **{name: pc.if_else(pa.array(found >= 0), given, table[name])})
    return table


def _is_shown(field: pa.Field) -> bool:
    """A source's own column may have the name of one that steps make."""
    if field.name in SCORES:
        return bool(pa.types.is_floating(field.type))
    return bool(field.type == pa.string()) if field.name == VOICE else field.name in COLUMNS


def _listed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With the labels that steps made in place of their corrections, which the file may no longer hold."""
    for label in LABELS:
        if original_of(label) in table.column_names:
            made = pc.coalesce(table[original_of(label)], table[label])
            table = with_columns(table, **{label: pc.if_else(pc.equal(made, ""), None, made)})
    return with_null_columns(table, schema).select(schema.names).cast(schema)


def _filled(rows: pa.Table, others: pa.Table, names: Sequence[str]) -> pa.Table:
    filled = {name: pc.coalesce(rows[name], others[name]) for name in names if name in rows.column_names}
    return with_columns(rows, **filled)


def _in_attic(dataset: StoredDataset, rows: pa.Table) -> Iterator[pa.Table]:
    """What each of its files has of these rows, the newest first."""
    files = sorted(attic.contents(dataset.location), key=lambda kept: -kept.since_s) if rows else []
    for file, _ in files:
        with contextlib.suppress(OSError, pa.ArrowException):  # a run may be clearing the attic
            places = positions_in(rows["id"], read_table(dataset.locate(file), ["id"])["id"])
            if (places >= 0).any():
                yield _listed(take_or_null(read_table(dataset.locate(file), list(_STORED)), places), rows.schema)


def _kept_copies(
    dataset: StoredDataset, ids: pa.ChunkedArray, wanted: set[str], bindings: Sequence[Binding]
) -> np.ndarray:
    """For each wanted id, a kept row with the same sound, or -1. The attic takes no row of which one is left."""
    hashes: dict[str, str] = {}
    for binding in bindings:
        if binding.target and binding.target.audio_hash and binding.target.probe == binding.target.cut:
            hashes |= dict.fromkeys(wanted.intersection(binding.clips), binding.target.audio_hash)
    if not hashes:
        return np.full(len(ids), -1)
    own = take_or_null(pa.array(hashes.values(), pa.string()), positions_in(ids, pa.array(hashes, pa.string())))
    return positions_in(own, dataset.read(["audio_hash"])["audio_hash"])
