"""The audio in a folder that none of its listings names."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted
from ttsray.manifests.blocks import LISTING, Block, Blocks, per_partition, send, send_keys
from ttsray.manifests.finding.walk import Folders, walk_in_tasks
from ttsray.manifests.names import folded, is_media
from ttsray.manifests.sharing import alone, each_with_tasks, map_runs, runs
from ttsray.manifests.sources import Group

_FILES = pa.schema({"key": pa.uint64(), "place": pa.binary()})
"""``place`` is a path that sorts as a walk goes. It is null for a file that a listing names."""

_FOLDERS_PER_TASK = 128
_T = TypeVar("_T")


class _Folder(NamedTuple):
    location: str
    listings: range
    blocks: list[Block]
    rows: int


def note_unlisted(tasks: Tasks, store: Blocks, blocks: list[Block], groups: Sequence[Group]) -> None:
    shares: dict[int, list[tuple[Block, int]]] = {}
    for block in blocks:
        for share in block.shares:
            shares.setdefault(share.listing, []).append((block, share.rows))
    folders, start = [], 0
    for group in groups:
        listings = range(start, start := start + len(group.listings))
        if group.folder:
            own = [pair for listing in listings for pair in shares[listing]]
            distinct = {block.number: block for block, _ in own}
            folders.append(_Folder(group.folder, listings, list(distinct.values()), sum(rows for _, rows in own)))
    small = [folder for folder in folders if tasks.partitions(folder.rows) == 1]
    batches = runs(
        small, [max(folder.rows, tasks.block_rows / _FOLDERS_PER_TASK) for folder in small], tasks.block_rows
    )
    notes = list(map_runs(tasks, functools.partial(_note, store, alone(tasks)), batches))
    large = [folder for folder in folders if tasks.partitions(folder.rows) > 1]
    notes += each_with_tasks(tasks, functools.partial(_note, store), large)
    everything = [listing for group in groups for listing in group.listings]
    for folder, note in zip(small + large, notes, strict=True):
        everything[folder.listings.start].notes[:0] = [note] if note else []


def _note(store: Blocks, tasks: Tasks, folder: _Folder) -> str | None:
    listed, partitions = functools.partial(_listed, store, folder.listings), tasks.partitions(folder.rows)

    def with_files(function: Callable[[pa.Table], _T]) -> list[_T]:
        visit = functools.partial(_each_table, function, tasks.partition_rows)
        return [result for results in walk_in_tasks(tasks, folder.location, visit) for result in results]

    if partitions == 1:  # few rows, and perhaps many more files, which need not be kept
        found = with_files(functools.partial(_unlisted, pa.concat_tables(map(listed, folder.blocks))))
    else:
        sent = send_keys(tasks, folder.blocks, listed, "key", partitions)
        sent += with_files(functools.partial(_send, tasks.scratch, partitions))
        found = per_partition(tasks, sent, _FILES, functools.partial(_unlisted, _FILES.empty_table()))
    if not (count := sum(count for count, _ in found)):
        return None
    first = min(place for _, place in found if place).decode(errors="surrogatepass")
    first = first.replace("\0", "/").replace("\1", "/")
    return f"passed over {counted(count, 'audio or video file')} that no manifest names, such as {first}"


def _listed(store: Blocks, listings: range, block: Block) -> pa.Table:
    rows = store.load(block, ["source", "audio", "audio_member"])
    numbers = rows[LISTING].to_numpy()
    rows = rows.filter((listings.start <= numbers) & (numbers < listings.stop))
    refs = dict.fromkeys(zip(*(column.to_pylist() for column in rows.columns[:3]), strict=True))
    files = itertools.starmap(block.locator.likeliest, (ref for ref in refs if ref[1]))
    keys = np.unique(np.fromiter(map(_key, files), np.uint64))
    return pa.table([keys, pa.nulls(len(keys), pa.binary())], schema=_FILES)


def _each_table(function: Callable[[pa.Table], _T], rows: int, walk: Folders) -> list[_T]:
    def files() -> Iterator[tuple[int, bytes]]:
        for folder, _, names in walk:
            start = folder.replace("/", "\1") + "\0"
            for name in filter(is_media, names):
                yield _key(f"{folder}/{name}"), (start + name).encode(errors="surrogatepass")

    results, found = [], files()
    while some := list(itertools.islice(found, rows)):
        results.append(function(pa.table(list(zip(*some, strict=True)), schema=_FILES)))
    return results


def _send(scratch: Scratch, partitions: int, files: pa.Table) -> Parts:
    return send(scratch, files, "key", partitions)


def _unlisted(*tables: pa.Table) -> tuple[int, bytes | None]:
    """How many, and the first."""
    files = pa.concat_tables(tables)
    listed = files["key"].filter(files["place"].is_null())
    places = files["place"].filter(pc.invert(pc.is_in(files["key"], listed)))
    return len(places), pc.min(places).as_py()


def _key(path: str) -> int:
    """Without extensions: a manifest's rows need not all share the one that its rule tries first."""
    while is_media(path):
        path = path.rpartition(".")[0]
    return xxhash.xxh3_64_intdigest(folded(path).encode(errors="surrogatepass"))
