"""Where the seconds of a recording went: into kept clips, into rejected spans, or into the pauses between them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ttsray.core.hashes import hashed
from ttsray.core.rows import RECORDING_S
from ttsray.report.rejected import rejected_batches
from ttsray.store.dataset import StoredDataset

SHOWN = 20
BINS = 1000
_LEVELS = 10
_SPANS = pa.schema({"recording": "string", "start_s": "float64", "end_s": "float64", RECORDING_S: "float64"})


@dataclass(frozen=True)
class Timeline:
    name: str
    length_s: float
    kept_s: float
    rejected_s: dict[str, float]
    """By reason, the longest first."""
    kept: list[tuple[int, float]]
    rejected: list[tuple[int, float]]
    """The bins where the share of the time changes, and the new share."""

    @property
    def pause_s(self) -> float:
        return max(self.length_s - self.kept_s - sum(self.rejected_s.values()), 0)


def load_timelines(dataset: StoredDataset) -> list[Timeline]:
    """Of the recordings whose names have the least hashes: a fair sample, which changes little as more come."""
    if not set(_SPANS) <= set(dataset.schema()):
        return []
    chosen: dict[int, list[dict[str, Any]]] = {}
    for table in filter(len, map(pa.Table.drop_null, _spans(dataset))):  # an unreadable recording has no length
        recordings = table["recording"].combine_chunks().dictionary_encode()
        hashes = hashed(recordings.dictionary)
        least = sorted({*chosen, *np.sort(hashes)[:SHOWN].tolist()})[:SHOWN]
        chosen = {key: chosen.get(key, []) for key in least}
        keys = hashes[recordings.indices.to_numpy()]
        places = np.flatnonzero(keys <= np.uint64(least[-1]))
        for key, span in zip(keys[places].tolist(), table.take(places).to_pylist(), strict=True):
            chosen[key].append(span)
    return sorted(map(_timeline, chosen.values()), key=lambda timeline: timeline.name)


def _spans(dataset: StoredDataset) -> Iterator[pa.Table]:
    for shard in dataset.info.shards:
        yield from dataset.read_in_parts(shard, _SPANS.names)
    yield from map(pa.table, rejected_batches(dataset, [*_SPANS.names, "reason"]))


def _timeline(spans: list[dict[str, Any]]) -> Timeline:
    spans = sorted(spans, key=lambda span: span["start_s"])
    length_s = spans[0][RECORDING_S]
    seconds = Counter[Any]()
    for span in spans:
        seconds[span.get("reason")] += span["end_s"] - span["start_s"]
    # Times count from the start of the file, and a source may name only a part of it.
    edges_s = np.linspace(0, length_s, BINS + 1) + max(spans[-1]["end_s"] - length_s, 0)
    kept = _shares([span for span in spans if "reason" not in span], edges_s)
    rejected = _shares([span for span in spans if "reason" in span], edges_s)
    kept_s = seconds.pop(None, 0)
    return Timeline(spans[0]["recording"], length_s, kept_s, dict(seconds.most_common()), kept, rejected)


def _shares(spans: list[dict[str, Any]], edges_s: np.ndarray) -> list[tuple[int, float]]:
    """Rounded up, so that one second in ten hours still shows."""
    if not spans:
        return []
    times_s = np.maximum.accumulate([span[name] for span in spans for name in ("start_s", "end_s")])
    so_far_s = np.repeat(np.cumsum([0, *(times_s[1::2] - times_s[::2])]), 2)[1:-1]
    shares = np.diff(np.interp(edges_s, times_s, so_far_s)) / np.diff(edges_s)
    levels = np.ceil(np.round(shares * _LEVELS, 6)) / _LEVELS
    return [(place, levels[place].item()) for place in np.flatnonzero(np.diff(levels, prepend=0)).tolist()]
