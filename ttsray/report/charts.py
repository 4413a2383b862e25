"""The numbers behind the page's charts. Their size does not depend on the size of the dataset."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.store.audit.findings import FLAGS, speaker_name
from ttsray.store.audit.voices import embeddings
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import count_rows

COLOURS = 8
MAP_FLAGGED = 100
_BINS = 30
_MAP_POINTS = 1500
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
    database: Database, column: str, title: str, unit: str, limit: int | None = None, *, whole_numbers: bool = False
) -> Histogram | None:
    """Of a column of ``clips``. Bars are of a round width, and a far outlier does not squeeze the rest into one."""
    values = f"(SELECT {column}::DOUBLE AS value FROM clips WHERE isfinite(value))"
    size = database.value(f"SELECT count(*) FROM {values}")
    if not size:
        return None
    # Each quantile lies in the middle of a rank, so that rounding cannot move it to the next.
    quantiles = [(int((size - 1) * share) + 0.5) / size for share in (0, 0.5, 0.99, 1)]
    low, median, bulk, high = database.value(f"SELECT quantile_disc(value, $at) FROM {values}", at=quantiles)
    base = min(low, 0)
    span = min(high - base, 1.5 * (bulk - base) or math.inf, 10 * (median - base) or math.inf) or 1
    rough = max(span / _BINS, 1 if whole_numbers else 1e-9)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    start = math.floor(base / (5 * step)) * 5 * step
    bins = (int((base + span - start) / step) // 5 + 1) * 5
    bar = "least(greatest(floor((value - $start) / $step), 0), $last)::INTEGER"
    query = f"SELECT {bar} AS bar, count(*) FROM {values} GROUP BY bar"
    filled = dict(database.rows(query, start=float(start), step=float(step), last=bins - 1))
    counts = [filled.get(number, 0) for number in range(bins)]
    return Histogram(title, unit, counts, start, step, high >= start + bins * step, (low, median, high), limit)


def voice_map(dataset: StoredDataset, database: Database, largest: list[str | None], worst: list[int]) -> list[Point]:
    """A sample of the embeddings and the worst wrong speakers, on their first two principal axes, scaled to [0, 1].

    The first of the ``largest`` speakers get colours of their own.
    """
    count = count_rows(dataset.info.shards)
    sample = np.random.default_rng(0).choice(count, min(count, _MAP_POINTS), replace=False)
    chunks = list(embeddings(dataset, dataset.info.shards, np.array([*sample, *worst])))
    numbers, vectors = (np.concatenate(pieces) for pieces in zip(*chunks, strict=True))
    vectors -= vectors.mean(axis=0)
    places = vectors @ np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, [-1, -min(vectors.shape[1], 2)]]
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    places = 0.5 + places / np.maximum(np.ptp(places, axis=0), 1e-3)

    database.add("mapped", pa.table({"row_index": numbers}))
    clips = database.rows("SELECT row_index, speaker FROM clips SEMI JOIN mapped USING (row_index) ORDER BY row_index")
    query = "SELECT row_index FROM findings SEMI JOIN mapped USING (row_index) WHERE flag = $flag"
    wrong = {row for (row,) in database.rows(query, flag=FLAGS.index("wrong_speaker"))}
    colours = {label: colour for colour, label in enumerate(largest[:COLOURS])}
    points = []
    for (x, y), (row, label) in zip(places.tolist(), clips, strict=True):
        points.append(Point(x, y, speaker_name(label), colours.get(label, COLOURS), row in wrong))
    return sorted(points, key=lambda point: (point.flagged, point.colour < COLOURS))


def codebook(dataset: StoredDataset, counts: np.ndarray) -> Codebook | None:
    """``counts`` says how often each id occurs in the length column."""
    if not len(counts) or dataset.length_column is None:
        return None
    counts = np.delete(counts, [id for id in dataset.length_column.special_ids if id < len(counts)])
    if not counts.any():
        return None
    counts = np.sort(counts)[::-1]
    shares = counts[counts > 0] / counts.sum()
    bars = [float(group.mean()) for group in np.array_split(counts, min(len(counts), _CODE_BARS))]
    return Codebook(len(counts), len(shares), math.exp(-np.sum(shares * np.log(shares))), shares[0], bars)
