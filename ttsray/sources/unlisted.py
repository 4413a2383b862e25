"""The audio in a folder that none of its listings names."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from ttsray.core.batching import batched
from ttsray.core.database import GROUP_ROWS, Database
from ttsray.core.scratch import Scratch
from ttsray.core.wording import counted
from ttsray.sources.blocks import LISTING, SourceBlock
from ttsray.sources.finding.walk import walk_all
from ttsray.sources.names import folded, is_media

_LISTED = pa.schema({"folder": pa.int32(), "key": pa.uint64()})
_FILES = pa.schema([*_LISTED, ("place", pa.binary())])
"""``place`` is a path that sorts as a walk goes."""


def unlisted_notes(
    database: Database, scratch: Scratch, blocks: list[SourceBlock], folders: Sequence[str], folder_of: np.ndarray
) -> dict[int, str]:
    """A note for each of the folders that has such audio, by its number.

    ``folder_of`` gives each listing's folder, or -1.
    """
    if not folders:
        return {}
    inside = [block for block in blocks if any(folder_of[share.listing] >= 0 for share in block.shares)]
    database.load("listed", _LISTED, (_listed(scratch, block, folder_of) for block in inside))
    database.load("files", _FILES, _file_tables(folders))
    database.create("unlisted", "SELECT folder, place FROM files ANTI JOIN listed USING (folder, key)")
    notes = {}
    for folder, count, place in database.rows("SELECT folder, count(*), min(place) FROM unlisted GROUP BY folder"):
        first = place.decode(errors="surrogatepass").replace("\0", "/").replace("\1", "/")
        notes[folder] = f"passed over {counted(count, 'audio or video file')} that no manifest names, such as {first}"
    return notes


def _listed(scratch: Scratch, block: SourceBlock, folder_of: np.ndarray) -> pa.Table:
    names = ["source", "audio", "audio_member"]
    rows = block.load(scratch, names)
    references = zip(folder_of[rows[LISTING].to_numpy()].tolist(), *(rows[n].to_pylist() for n in names), strict=True)
    locator = block.locator
    folders, keys = [], []
    for folder, source, audio, member in set(references):
        if folder >= 0 and audio:
            folders.append(folder)
            keys.append(_key(locator.likeliest(source, audio, member)))
    return pa.table([folders, keys], schema=_LISTED)


def _file_tables(folders: Sequence[str]) -> Iterator[pa.Table]:
    for some in batched(_files(folders), GROUP_ROWS):
        yield pa.table(list(zip(*some, strict=True)), schema=_FILES)


def _files(folders: Sequence[str]) -> Iterator[tuple[int, int, bytes]]:
    for number, subfolder, names in walk_all(folders):
        start = subfolder.replace("/", "\1") + "\0"
        for name in filter(is_media, names):
            yield number, _key(f"{subfolder}/{name}"), (start + name).encode(errors="surrogatepass")


def _key(path: str) -> int:
    """Without extensions: a manifest's rows need not all share the one that its rule tries first."""
    while is_media(path):
        path = path.rpartition(".")[0]
    return xxhash.xxh3_64_intdigest(folded(path).encode(errors="surrogatepass"))
