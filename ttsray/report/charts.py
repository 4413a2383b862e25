"""The numbers behind the page's charts. Their size does not depend on the size of the dataset."""

import math
from dataclasses import dataclass

import numpy as np

from ttsray.report.rows import Rows
from ttsray.report.voices import embeddings
from ttsray.store.dataset import StoredDataset

COLOURS = 8
_BINS = 30
_SPEAKERS_LISTED = 12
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
class Speaker:
    number: int
    name: str
    audio_s: float
    clips: int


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


def histogram(title: str, unit: str, values: np.ndarray, limit: int | None = None) -> Histogram | None:
    """Bars are of a round width, and a far outlier does not squeeze the rest into one."""
    whole = not np.issubdtype(values.dtype, np.floating)
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return None
    low, median, bulk, high = np.percentile(values, [0, 50, 99, 100], method="lower").tolist()
    base = min(low, 0)
    span = min(high - base, 1.5 * (bulk - base) or math.inf, 10 * (median - base) or math.inf) or 1
    rough = max(span / _BINS, 1 if whole else 1e-9)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    start = math.floor(base / (5 * step)) * 5 * step
    bins = (int((base + span - start) / step) // 5 + 1) * 5
    counts = np.bincount(np.clip((values - start) / step, 0, bins - 1).astype(int), minlength=bins)
    return Histogram(title, unit, counts.tolist(), start, step, high >= start + bins * step, (low, median, high), limit)


def largest_speakers(rows: Rows) -> list[Speaker]:
    numbers = rows.speakers.numbers
    audio_s, clips = np.bincount(numbers, rows.values["duration_s"]), np.bincount(numbers)
    largest = np.argsort(-audio_s, kind="stable")[:_SPEAKERS_LISTED].tolist()
    return [Speaker(number, rows.speakers.name(number), audio_s[number], clips[number]) for number in largest]


def voice_map(dataset: StoredDataset, rows: Rows, speakers: list[Speaker], flagged: np.ndarray) -> list[Point]:
    """A sample of the embeddings on their first two principal axes, scaled to [0, 1]."""
    sample = np.random.default_rng(0).choice(len(rows), min(len(rows), _MAP_POINTS), replace=False)
    chunks = list(embeddings(dataset, np.concatenate([sample, flagged[:_MAP_FLAGGED]])))
    numbers, vectors = (np.concatenate(pieces) for pieces in zip(*chunks, strict=True))
    vectors -= vectors.mean(axis=0)
    places = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, [-1, -min(vectors.shape[1], 2)]]
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    places = 0.5 + places / np.maximum(np.ptp(places, axis=0), 1e-3)
    colours = {speaker.number: colour for colour, speaker in enumerate(speakers[:COLOURS])}
    labels, marks = rows.speakers.numbers[numbers].tolist(), np.isin(numbers, flagged).tolist()
    points = [
        Point(x, y, rows.speakers.name(label), colours.get(label, COLOURS), mark)
        for (x, y), label, mark in zip(places.tolist(), labels, marks, strict=True)
    ]
    return sorted(points, key=lambda point: (point.flagged, point.colour < COLOURS))


def codebook(dataset: StoredDataset, rows: Rows) -> Codebook | None:
    if rows.code_counts is None or dataset.length_column is None:
        return None
    counts = np.delete(rows.code_counts, [id for id in dataset.length_column.special_ids if id < len(rows.code_counts)])
    if not counts.any():
        return None
    counts = np.sort(counts)[::-1]
    shares = counts[counts > 0] / counts.sum()
    bars = [float(group.mean()) for group in np.array_split(counts, min(len(counts), _CODE_BARS))]
    return Codebook(len(counts), len(shares), math.exp(-np.sum(shares * np.log(shares))), shares[0], bars)
