"""Where the seconds of a recording went: into kept clips, into rejected spans, or into the pauses between them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.rows import DROPPED, RECORDING_S
from ttsray.core.tables import with_columns
from ttsray.report.rejected import rejected_batches
from ttsray.store.dataset import StoredDataset

SHOWN = 20
BINS = 1000
_LEVELS = 10
_SPANS = pa.schema({"recording": "string", "start_s": "float64", "end_s": "float64", RECORDING_S: "float64"})
_WITH_REASON = _SPANS.append(pa.field("reason", pa.string()))
_RECORDINGS = f"""
    SELECT recording, max({RECORDING_S}) AS length_s,
        round(coalesce(sum(end_s - start_s) FILTER (reason != $dropped), 0), 3) AS lost_s,
        round(greatest(length_s - sum(end_s - start_s), 0), 3) AS pause_s  -- clips of two channels may overlap
    FROM spans GROUP BY recording
"""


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


class Recordings(NamedTuple):
    pause_s: float
    """In all of them."""
    timelines: list[Timeline]


def load_recordings(dataset: StoredDataset, database: Database) -> Recordings:
    """With the timelines of those that lost the most time to a rule, and then to pauses."""
    if not set(_SPANS) <= set(dataset.schema()):
        return Recordings(0, [])
    database.load("spans", _WITH_REASON, _spans(dataset))
    database.create("recordings", _RECORDINGS, dropped=DROPPED)
    worst = f"SELECT recording FROM recordings ORDER BY lost_s DESC, pause_s DESC, recording LIMIT {SHOWN}"
    spans: dict[str, list[dict[str, Any]]] = {name: [] for (name,) in database.rows(worst)}
    for span in database.table("FROM spans WHERE list_contains($names, recording)", names=list(spans)).to_pylist():
        spans[span["recording"]].append(span)
    pause_s = database.value("SELECT sum(greatest(pause_s, 0)) FROM recordings") or 0
    return Recordings(pause_s, list(map(_timeline, spans.values())))


def _spans(dataset: StoredDataset) -> Iterator[pa.Table]:
    """Without those of an unreadable recording, which has no length."""
    for shard in dataset.info.shards:
        for table in map(pa.Table.drop_null, dataset.read_in_parts(shard, _SPANS.names)):
            yield with_columns(table, reason=pa.nulls(len(table), pa.string()))
    for batch in rejected_batches(dataset, _WITH_REASON.names):
        yield pa.table(batch).drop_null()


def _timeline(spans: list[dict[str, Any]]) -> Timeline:
    spans = sorted(spans, key=lambda span: span["start_s"])
    length_s = spans[0][RECORDING_S]
    seconds = Counter[Any]()
    for span in spans:
        seconds[span["reason"]] += span["end_s"] - span["start_s"]
    # Times count from the start of the file, and a source may name only a part of it.
    edges_s = np.linspace(0, length_s, BINS + 1) + max(spans[-1]["end_s"] - length_s, 0)
    kept = _shares([span for span in spans if not span["reason"]], edges_s)
    rejected = _shares([span for span in spans if span["reason"]], edges_s)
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
