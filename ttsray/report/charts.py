"""The numbers behind the page's charts. Their size does not depend on the size of the dataset."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ttsray.core.scratch import Scratch
from ttsray.store.audit import Audit
from ttsray.store.audit.findings import bit, speaker_name
from ttsray.store.audit.medians import at_ranks
from ttsray.store.audit.voices import embeddings
from ttsray.store.blocks import count_rows
from ttsray.store.dataset import StoredDataset

COLOURS = 8
_BINS = 30
_MAP_POINTS = 1500
_MAP_FLAGGED = 100
_CODE_BARS = 100


@dataclass(frozen=True)
class Histogram:
    title: str
    unit: str
    counts: list[int]
    start: float
    step: float
    open_ended: bool
    """The last bar also holds every larger value."""
    summary: tuple[float, float, float]
    """The least value, the median and the greatest."""
    limit: int | None


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    speaker: str
    colour: int
    flagged: bool


@dataclass(frozen=True)
class Codebook:
    size: int
    used: int
    perplexity: float
    top_share: float
    bars: list[float]
    """Codes from the commonest to the rarest, in equal groups: the mean count of each group."""


def histogram(
    title: str, unit: str, blocks: Sequence[Callable[[], np.ndarray]], limit: int | None = None
) -> Histogram | None:
    """Bars are of a round width, and a far outlier does not squeeze the rest into one. ``blocks`` read the values."""
    types = set()

    def finite(block: Callable[[], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        values = block()
        types.add(values.dtype.kind)
        values = values[np.isfinite(values)].astype(np.float64)
        return np.zeros(len(values), np.int32), values

    chunks = [functools.partial(finite, block) for block in blocks]
    size, found = at_ranks(chunks, 1, lambda size: [((size - 1) * share).astype(int) for share in (0, 0.5, 0.99, 1)])
    if not size.any():
        return None
    low, median, bulk, high = np.concatenate(found).tolist()
    base = min(low, 0)
    span = min(high - base, 1.5 * (bulk - base) or math.inf, 10 * (median - base) or math.inf) or 1
    rough = max(span / _BINS, 1e-9 if "f" in types else 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    start = math.floor(base / (5 * step)) * 5 * step
    bins = (int((base + span - start) / step) // 5 + 1) * 5
    counts = np.zeros(bins, np.int64)
    for _, values in (chunk() for chunk in chunks):
        counts += np.bincount(np.clip((values - start) / step, 0, bins - 1).astype(int), minlength=bins)
    return Histogram(title, unit, counts.tolist(), start, step, high >= start + bins * step, (low, median, high), limit)


def voice_map(dataset: StoredDataset, scratch: Scratch, audit: Audit, worst: list[int]) -> list[Point]:
    """A sample of the embeddings and the worst wrong speakers, on their first two principal axes, scaled to [0, 1]."""
    count = count_rows(dataset.info.shards)
    sample = np.random.default_rng(0).choice(count, min(count, _MAP_POINTS), replace=False)
    chunks = list(embeddings(dataset, dataset.info.shards, np.array([*sample, *worst[:_MAP_FLAGGED]])))
    numbers, vectors = (np.concatenate(pieces) for pieces in zip(*chunks, strict=True))
    vectors -= vectors.mean(axis=0)
    places = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, [-1, -min(vectors.shape[1], 2)]]
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    places = 0.5 + places / np.maximum(np.ptp(places, axis=0), 1e-3)
    colours = {speaker.label: colour for colour, speaker in enumerate(audit.census.largest[:COLOURS])}
    clips = []
    for notes in audit.notes:
        rows, own = notes.read(scratch, "speaker", "flags"), numbers - notes.block.start
        clips += rows.table.take(own[(own >= 0) & (own < len(rows))]).to_pylist()
    points = [
        Point(x, y, speaker_name(label), colours.get(label, COLOURS), bool(clip["flags"] & bit("wrong_speaker")))
        for (x, y), clip in zip(places.tolist(), clips, strict=True)
        for label in [clip["speaker"]]
    ]
    return sorted(points, key=lambda point: (point.flagged, point.colour < COLOURS))


def codebook(dataset: StoredDataset, scratch: Scratch, audit: Audit) -> Codebook | None:
    if not audit.notes[0].code_counts or dataset.length_column is None:
        return None
    counts = np.zeros(0, np.int64)
    for notes in audit.notes:
        more = scratch.get(notes.code_counts)["count"].to_numpy()
        counts = np.pad(counts, (0, max(len(more) - len(counts), 0)))
        counts[: len(more)] += more
    counts = np.delete(counts, [id for id in dataset.length_column.special_ids if id < len(counts)])
    if not counts.any():
        return None
    counts = np.sort(counts)[::-1]
    shares = counts[counts > 0] / counts.sum()
    bars = [float(group.mean()) for group in np.array_split(counts, min(len(counts), _CODE_BARS))]
    return Codebook(len(counts), len(shares), math.exp(-np.sum(shares * np.log(shares))), shares[0], bars)
