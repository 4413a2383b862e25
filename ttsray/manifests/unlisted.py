"""The audio in a folder that none of its listings names."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ttsray.core.wording import counted
from ttsray.manifests.finding.locator import Locator
from ttsray.manifests.finding.walk import walk
from ttsray.manifests.names import folded, is_media


def unlisted_note(folder: str, parts: Sequence[pa.Table], locator: Locator) -> str | None:
    keys = [np.empty(0, np.int64)]
    for batch in (batch for part in parts for batch in part.select(["source", "audio", "audio_member"]).to_batches()):
        refs = dict.fromkeys(zip(*(column.to_pylist() for column in batch.columns), strict=True))
        files = (locator.likeliest(source, audio, bool(member)) for source, audio, member in refs if audio)
        keys.append(np.fromiter(map(_key, files), np.int64))
    listed = np.sort(np.concatenate([*keys, [np.iinfo(np.int64).max]]))
    count, first = 0, None
    for place, _, names in walk(folder):
        paths = [f"{place}/{name}" for name in names if is_media(name)]
        found = np.fromiter(map(_key, paths), np.int64)
        unlisted = np.flatnonzero(listed[np.searchsorted(listed, found)] != found)
        count += len(unlisted)
        first = first or (paths[unlisted[0]] if len(unlisted) else None)
    return first and f"passed over {counted(count, 'audio or video file')} that no manifest names, such as {first}"


def _key(path: str) -> int:
    """Without extensions: a manifest's rows need not all share the one that its rule tries first."""
    while is_media(path):
        path = path.rpartition(".")[0]
    return hash(folded(path))
