"""What a dataset's folder already holds: shards of every age, and remembered rejections. Their rows stay on disk."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.rows import WORKER_CRASH
from ttsray.core.scratch import Scratch
from ttsray.core.threads import in_threads
from ttsray.store import attic, memos
from ttsray.store.dataset import INFO_NAME, Shard, StoredFile
from ttsray.store.files import read_footer
from ttsray.store.journal import Commit, Verdict
from ttsray.store.workspace import SCHEMA_KEY, Workspace, unlisted_shards

VERDICT_SCHEMA = pa.schema(dict.fromkeys(Verdict.model_fields, pa.string()))
ALWAYS_CHECKSUM_BYTES = 1 << 30
"""In a larger dataset, a run checksums only the shards written to since it was published, and the suspected ones."""

_VERDICTS_PER_TABLE = 20_000


@dataclass(frozen=True)
class KnownShard:
    shard: Shard
    fingerprints: dict[str, str]
    place: Literal["published", "staged", "unlisted", "attic"]
    """An unlisted shard lies in ``data/`` with no record of its checksum. Like the attic's, its rows are copied."""
    trusted_before_ns: float = 0
    """If it was last written to before this time, it is not read through for its checksum."""
    since_s: int | None = None

    @property
    def can_stay(self) -> bool:
        return self.place in ("published", "staged")


class Inventory:
    """A shard goes by its position in ``shards``, for the whole run."""

    def __init__(self, workspace: Workspace, scratch: Scratch, suspects: Collection[str]) -> None:
        self._workspace, self._scratch = workspace, scratch
        self.lost: set[int] = set()
        """Those that turned out to be damaged or missing, or were deleted."""
        self.verdict_files = memos.names(workspace.out, memos.VERDICTS)
        self._new_verdicts: list[Verdict] = []
        self._verdict_tables: list[str] = []

        out, last = workspace.out, workspace.last
        in_attic = attic.contents(out)
        info_stat = storage.stat(f"{out}/{INFO_NAME}")
        stored_bytes = sum(kept.file.bytes for kept in in_attic)
        stored_bytes += sum(shard.bytes for shard in last.shards) if last else 0

        def trusted_before_ns(file: StoredFile) -> int:
            is_trusted = stored_bytes > ALWAYS_CHECKSUM_BYTES and file.name not in suspects
            return info_stat.mtime_ns if info_stat and is_trusted else 0

        found = self._take_up_interrupted_runs()
        if last:
            fingerprints = {name: part.fingerprint for name, part in last.parts.items()}
            fingerprints[SCHEMA_KEY] = last.layout_fingerprint
            for shard in last.shards:
                found[shard.name] = KnownShard(shard, fingerprints, "published", trusted_before_ns(shard))
        unlisted = [] if info_stat else [name for name in unlisted_shards(out) if name not in found]
        self.shards = [
            *found.values(),
            *in_threads(self._unlisted, unlisted, out),
            *in_threads(lambda kept: self._in_attic(kept, trusted_before_ns(kept.file)), in_attic, out),
        ]

    @property
    def damaged(self) -> list[Shard]:
        return [self.shards[number].shard for number in sorted(self.lost) if self.shards[number].place == "published"]

    def commit(self, commit: Commit) -> None:
        """Make a worker's result count."""
        if commit.shards or commit.verdicts:
            self._workspace.journal.add(commit)
        self.shards += [KnownShard(shard, commit.fingerprints, "staged", float("inf")) for shard in commit.shards]
        self._add_verdicts(commit.verdicts)

    def discard(self, numbers: Collection[int]) -> None:
        """Delete staged shards whose rows are all committed elsewhere."""
        self._workspace.delete([self.shards[number].shard.name for number in numbers])
        self.lost.update(numbers)

    def new_verdicts(self) -> list[str]:
        """Those from the journal, as tables in the scratch space."""
        self._add_verdicts([], at_least=1)
        return list(self._verdict_tables)

    def _take_up_interrupted_runs(self) -> dict[str, KnownShard]:
        """Returns their shards, by name."""
        staged = {}
        for commit in self._workspace.interrupted():
            for shard in commit.shards:
                staged[shard.name] = KnownShard(shard, commit.fingerprints, "staged")
            # If crashes kept a run from publishing, the machine is likelier at fault than the clips.
            self._add_verdicts([verdict for verdict in commit.verdicts if verdict.reason != WORKER_CRASH])
        return staged

    def _add_verdicts(self, verdicts: list[Verdict], at_least: int = _VERDICTS_PER_TABLE) -> None:
        self._new_verdicts += verdicts
        if len(self._new_verdicts) >= at_least:
            table = pa.Table.from_pylist([verdict.model_dump() for verdict in self._new_verdicts], VERDICT_SCHEMA)
            self._verdict_tables.append(self._scratch.put(table))
            self._new_verdicts = []

    def _unlisted(self, name: str) -> KnownShard:
        location = f"{self._workspace.out}/{name}"
        stat = storage.stat(location)
        rows, fingerprints = read_footer(location)
        shard = Shard(name=name, bytes=stat.size if stat else 0, sha256="", rows=rows, audio_s=0)
        return KnownShard(shard, fingerprints, "unlisted")

    def _in_attic(self, kept: attic.AtticFile, trusted_before_ns: int) -> KnownShard:
        rows, fingerprints = read_footer(f"{self._workspace.out}/{kept.file.name}")
        shard = Shard(**kept.file.model_dump(), rows=rows, audio_s=0)
        return KnownShard(shard, fingerprints, "attic", trusted_before_ns, kept.since_s)
