"""Before shards are deleted, copy to the attic what models computed and the new dataset does not hold."""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.plan.inventory import KnownShard
from ttsray.plan.spec import Spec
from ttsray.plan.stored_keys import KEY_ROWS_AT_ONCE, in_groups, key_schema, read_keys
from ttsray.store import attic
from ttsray.store.files import read_stored


class _LeavingShard(NamedTuple):
    known: KnownShard
    unique_rows: str | None
    """A table of the rows whose audio and inputs no row of the new dataset has."""


def fill_attic(
    out: str, spec: Spec, shards: Sequence[KnownShard], kept: Collection[int], leaving: Collection[int], tasks: Tasks
) -> list[str]:
    """``kept`` are the new dataset's shards. Returns the attic's files that are needed no longer."""
    costly = [number for number in sorted(leaving) if spec.made_by_models(shards[number].fingerprints)]
    if not costly:
        return []
    find = functools.partial(_find_unique_rows, tasks.scratch, out, spec, shards, sorted(kept), costly)
    unique_rows = tasks.compare(find)
    to_copy = [number for number in costly if number in unique_rows or _has_other_columns(shards[number], spec)]
    work = []
    for group in in_groups(shards, to_copy, 1 if spec.is_heavy else tasks.block_rows):
        work.append([_LeavingShard(shards[number], unique_rows.get(number)) for number in group])
    copy = functools.partial(_copy_to_attic, tasks.scratch, out, spec, int(time.time()))
    written = {name for names in tasks.map(copy, work) for name in names}
    from_attic = [shards[number].shard.name for number in costly if shards[number].place == "attic"]
    return [name for name in from_attic if name not in written]


def _find_unique_rows(
    scratch: Scratch,
    out: str,
    spec: Spec,
    shards: Sequence[KnownShard],
    kept: list[int],
    leaving: list[int],
    database: Database,
) -> dict[int, str]:
    def keys(numbers: list[int]) -> Iterator[pa.Table]:
        for group in in_groups(shards, numbers, KEY_ROWS_AT_ONCE):
            yield from in_threads(lambda number: read_keys(out, spec, number, shards[number]), group, out)

    by_key: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number in leaving:
        by_key[_key_of(shards[number], spec)].append(number)
    names = ["shard", "row", *sorted(set().union(*by_key))]
    schema = pa.schema(map(key_schema(spec).field, names))
    database.load("kept", schema, keys(kept))
    unique_rows = {}
    for key, numbers in by_key.items():
        database.load("leaving", schema, keys(numbers))
        database.create("unique_rows", f"SELECT shard, row FROM leaving ANTI JOIN kept USING ({', '.join(key)})")
        for shard, rows in database.groups("shard", "FROM unique_rows ORDER BY shard"):
            unique_rows[shard] = scratch.put(rows)
    return unique_rows


def _key_of(known: KnownShard, spec: Spec) -> tuple[str, ...]:
    """The audio, and the inputs of the recipe's sections that this shard has. A section added since does not count."""
    stored = spec.computed - spec.missing(known.fingerprints)
    inputs = {name for section in stored for name in spec.row_key(section)}
    return "audio_hash", *(spec.heard_keys.get(name, name) for name in spec.reads if name in inputs)


def _has_other_columns(known: KnownShard, spec: Spec) -> bool:
    """Whether a model made columns of it that the recipe does not make."""
    return not set(spec.made_by_models(known.fingerprints).values()) <= set(spec.fingerprints.values())


def _copy_to_attic(scratch: Scratch, out: str, spec: Spec, now_s: int, shards: list[_LeavingShard]) -> list[str]:
    """Of a row that the new dataset has, only the columns that it lacks are kept."""
    written = []
    for known, unique_rows in shards:
        table, since_s = read_stored(out, known.shard.name), known.since_s or now_s
        is_unique = np.zeros(len(table), bool)
        if unique_rows:
            is_unique[scratch.get(unique_rows)["row"].to_numpy()] = True
            written.append(attic.put(out, table.filter(is_unique), known.fingerprints, since_s))
        if _has_other_columns(known, spec) and not is_unique.all():
            same = spec.computed - spec.missing(known.fingerprints)
            copied = {name for name, section in spec.graph.makers.items() if section in same}
            table = table.drop_columns(sorted(copied - {"duration_s", "audio_hash"})).filter(~is_unique)
            current = set(spec.fingerprints.values())
            others = {section: value for section, value in known.fingerprints.items() if value not in current}
            written.append(attic.put(out, table, others, since_s))
    return written
