"""The few columns by which a stored row is found again, read once in a run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.batching import runs
from ttsray.core.rows import HEARD_LANGUAGE, LANGUAGE_CODE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, row_numbers, with_columns
from ttsray.core.threads import in_threads
from ttsray.plan.inventory import KnownShard
from ttsray.plan.spec import Spec
from ttsray.plan.stamps import stamp
from ttsray.store import upgrade
from ttsray.store.dataset import damage_in
from ttsray.store.files import read_table

KEY_ROWS_AT_ONCE = 65_536
_FILES_AT_ONCE = 500


def key_schema(spec: Spec) -> pa.Schema:
    names = ["id", "recording", "audio", "audio_stamp", "row_stamp", "audio_hash", *spec.reads]
    names += spec.heard_keys.values()
    place = {"shard": pa.int32(), "row": pa.int32(), "duration_s": pa.float64()}
    return pa.schema(place | dict.fromkeys(names, pa.string()))


@dataclass
class StoredKeys:
    """The keys of the shards that have been read so far, as tables in the scratch space."""

    scratch: Scratch
    out: str
    tables: list[str] = field(default_factory=list)
    shards: set[int] = field(default_factory=set)
    damaged: set[int] = field(default_factory=set)

    def read(self, spec: Spec, shards: Sequence[KnownShard], numbers: Iterable[int]) -> bool:
        """Take in those of these shards that are new. Returns whether there were any."""
        new = [number for number in numbers if number not in self.shards]
        for group in in_groups(shards, new, KEY_ROWS_AT_ONCE):
            found = in_threads(lambda number: _sound_keys(self.out, spec, number, shards[number]), group, self.out)
            self.damaged.update(number for number, keys in zip(group, found, strict=True) if keys is None)
            if sound := [keys for keys in found if keys is not None]:
                self.tables.append(self.scratch.put(pa.concat_tables(sound)))
        self.shards.update(new)
        return bool(new)

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self.scratch.get, self.tables)


def in_groups(shards: Sequence[KnownShard], numbers: Iterable[int], rows: int) -> Iterator[list[int]]:
    """The numbers, in groups whose shards have up to so many rows. A larger shard stands alone."""
    return runs(numbers, lambda number: max(shards[number].shard.rows, rows / _FILES_AT_ONCE), rows)


def read_keys(out: str, spec: Spec, number: int, known: KnownShard) -> pa.Table:
    schema = key_schema(spec)
    inputs = {column for columns in spec.reads.values() for column in columns}
    if LANGUAGE_CODE in inputs:
        inputs |= {"language", HEARD_LANGUAGE}
    table = read_table(f"{out}/{known.shard.name}", sorted({*schema.names, *inputs}))
    if LANGUAGE_CODE in inputs:
        table = upgrade.with_language_codes(table, are_recordings=spec.graph.takes_recordings)
    added = {"recording": table["recording" if "recording" in table.column_names else "id"]}
    added |= {key: _stamps(table, columns) for key, columns in spec.reads.items()}
    for key, second_key in spec.heard_keys.items():
        added[second_key] = _stamps(_as_heard(table), spec.reads[key])
    added |= {"shard": pa.repeat(number, len(table)), "row": row_numbers(len(table))}
    return with_columns(table, **added).select(schema.names).cast(schema)


def _as_heard(table: pa.Table) -> pa.Table:
    if HEARD_LANGUAGE not in table.column_names:
        return table
    return with_columns(table, **{LANGUAGE_CODE: table[HEARD_LANGUAGE]})


def _stamps(table: pa.Table, columns: Sequence[str]) -> Cells:
    has_inputs = set(columns) <= set(table.column_names)
    return stamp(table, columns) if has_inputs else pa.nulls(len(table), pa.string())


def _sound_keys(out: str, spec: Spec, number: int, known: KnownShard) -> pa.Table | None:
    """None for a shard that is damaged or missing."""
    shard = known.shard
    stat = storage.stat(f"{out}/{shard.name}")
    if stat is None or stat.size != shard.bytes or not known.fingerprints:
        return None
    try:
        if not shard.sha256:
            read_table(f"{out}/{shard.name}")  # for its pages' checksums
        elif stat.mtime_ns > known.trusted_before_ns and damage_in(out, shard):
            return None
        return read_keys(out, spec, number, known)
    except (pa.ArrowInvalid, OSError):
        if damage_in(out, shard):
            return None
        raise
