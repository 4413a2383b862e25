"""What a dataset's folder already holds: published shards, those of interrupted runs, and remembered rejections."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.rows import WORKER_CRASH
from ttsray.core.tables import Cells
from ttsray.plan.spec import Scope, Spec
from ttsray.plan.stamps import stamp
from ttsray.store.dataset import INFO_NAME, Shard
from ttsray.store.files import find_damage, read_table
from ttsray.store.workspace import SCHEMA_KEY, Commit, Verdict, Workspace

ReadShards = Callable[[Callable[[Shard], Any], Sequence[Shard]], Iterable[Any]]
"""Calls a function on each shard, here or in tasks."""

_MEMO = "verdicts"
_VERDICT_SCHEMA = pa.schema(dict.fromkeys(Verdict.model_fields, pa.string()))
_KEY_SCHEMA = pa.schema({"recording": pa.string(), "audio_stamp": pa.string(), "row_stamp": pa.string()})
ALWAYS_CHECKSUM_BYTES = 1 << 30
"""In a larger dataset, a run checksums only the shards written since it was published. ``verify`` reads all."""


@dataclass(frozen=True)
class Held:
    shard: Shard
    fingerprints: dict[str, str]
    published: bool
    keys: pa.Table
    """Each row's recording (its id, unless recordings are sliced) and stamps."""


def shard_keys(table: pa.Table) -> pa.Table:
    recording = "recording" if "recording" in table.column_names else "id"
    return table.select([recording, "audio_stamp", "row_stamp"]).rename_columns(_KEY_SCHEMA.names)


class Inventory:
    def __init__(self, workspace: Workspace, read_shards: ReadShards) -> None:
        self._workspace, self._read_shards = workspace, read_shards
        self._stamps: dict[tuple[str, tuple[str, ...]], Cells] = {}
        self.shards: list[Held] = []
        self.damaged: list[Shard] = []
        self._remembered = pa.concat_tables([_VERDICT_SCHEMA.empty_table(), *workspace.recall(_MEMO)])
        self._verdicts = [self._remembered]

        found: dict[str, tuple[Shard, dict[str, str], bool]] = {}
        for commit in workspace.journal():
            found |= {shard.name: (shard, commit.fingerprints, False) for shard in commit.shards}
            # If crashes kept a run from publishing, the machine is likelier at fault than the clips.
            self._add_verdicts([verdict for verdict in commit.verdicts if verdict.reason != WORKER_CRASH])
        trusted_before_ns = 0
        if dataset := workspace.published:
            fingerprints = {name: part.fingerprint for name, part in dataset.info.parts.items()}
            fingerprints[SCHEMA_KEY] = dataset.info.layout_fingerprint
            found |= {shard.name: (shard, fingerprints, True) for shard in dataset.info.shards}
            info_stat = storage.stat(f"{workspace.out}/{INFO_NAME}")
            if info_stat and sum(shard.bytes for shard in dataset.info.shards) > ALWAYS_CHECKSUM_BYTES:
                trusted_before_ns = info_stat.mtime_ns
        read = functools.partial(_read_keys, workspace.out, trusted_before_ns)
        all_keys = read_shards(read, [shard for shard, _, _ in found.values()])
        for (shard, fingerprints, published), keys in zip(found.values(), all_keys, strict=True):
            if keys is not None:
                self.shards.append(Held(shard, fingerprints, published, keys))
            elif published:
                self.damaged.append(shard)

    def commit(self, commit: Commit, keys: pa.Table) -> None:
        """Make a worker's result count. It has one shard at most, whose rows these keys describe."""
        self._workspace.commit(commit)
        self.shards += [Held(shard, commit.fingerprints, False, keys) for shard in commit.shards]
        self._add_verdicts(commit.verdicts)

    def stamps(self, shards: Sequence[Shard], columns: tuple[str, ...]) -> list[Cells]:
        """For each shard, a stamp of each row's stored values in these columns."""
        unread = [shard for shard in shards if (shard.name, columns) not in self._stamps]
        found = self._read_shards(functools.partial(_read_stamps, self._workspace.out, columns), unread)
        self._stamps |= {(shard.name, columns): stamps for shard, stamps in zip(unread, found, strict=True)}
        return [self._stamps[shard.name, columns] for shard in shards]

    def verdicts(self, spec: Spec) -> Iterator[tuple[Scope, pa.Table]]:
        """Those that the recipe still gives reason for, by scope."""
        table = pa.concat_tables(self._verdicts)
        for scope in dict.fromkeys(spec.scopes.values()) if len(table) else ():
            retried = pc.is_in(table["reason"], pa.array(scope.retried, pa.string()))
            holds = pc.and_not(pc.equal(table["scope"], scope.id), retried)
            if len(own := table.filter(holds)):
                yield scope, own

    def remember_verdicts(self, spec: Spec, clips: pa.Table) -> None:
        """Keep those that still bear on a clip, beyond the journal's end."""
        lasting = ((scope, own) for scope, own in self.verdicts(spec) if scope.id != spec.run_id)
        kept = (own.filter(pc.is_in(own["stamp"], scope.stamps(clips))) for scope, own in lasting)
        table = pa.concat_tables([_VERDICT_SCHEMA.empty_table(), *kept])
        if table != self._remembered:
            self._workspace.note(_MEMO, table, replace=True)

    def _add_verdicts(self, verdicts: list[Verdict]) -> None:
        if verdicts:
            self._verdicts.append(pa.Table.from_pylist([v.model_dump() for v in verdicts], _VERDICT_SCHEMA))


def join_keys(shards: list[Held]) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """The keys of all these shards, with each row's shard and its place in that shard."""
    sizes = np.array([len(held.keys) for held in shards], np.int64)
    shard_of = np.repeat(np.arange(len(shards), dtype=np.int32), sizes)
    row_of = (np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[shard_of]).astype(np.int32)
    return pa.concat_tables([_KEY_SCHEMA.empty_table(), *(held.keys for held in shards)]), shard_of, row_of


def _read_keys(out: str, trusted_before_ns: int, shard: Shard) -> pa.Table | None:
    """None for a damaged shard."""
    stat = storage.stat(f"{out}/{shard.name}")
    if stat is None or stat.size != shard.bytes or (stat.mtime_ns > trusted_before_ns and find_damage(out, shard)):
        return None
    try:
        return shard_keys(read_table(f"{out}/{shard.name}", ["id", *_KEY_SCHEMA.names]))
    except (pa.ArrowInvalid, OSError):
        if find_damage(out, shard):
            return None
        raise


def _read_stamps(out: str, columns: tuple[str, ...], shard: Shard) -> Cells:
    table = read_table(f"{out}/{shard.name}", list(columns))
    return stamp(table, columns) if table.num_columns == len(columns) else pa.chunked_array([[""] * shard.rows])
