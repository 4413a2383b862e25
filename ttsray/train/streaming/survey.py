"""Learn each row's length and each shard's size without fetching the shards' arrays.

Parquet keeps an array's length inside its compressed pages, but the footer counts the values of each row group. Where
frames come at a steady rate, that count and the rows' durations leave only one possible length for each row.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.core.arrays import split_type
from ttsray.core.threads import in_threads
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.train.lengths import Length

_OFFSET_BYTES = 4
_TOLERANCE_FRAMES = 1e-6  # for the rounding of durations


@dataclass(frozen=True)
class ShardSurvey:
    rows: pa.Table
    """``duration_s`` and the other small columns that were asked for."""
    group_rows: list[int]
    group_values: list[int]
    """Of each row group: its rows, and the values that they hold in the length's column."""
    stored_bytes: int
    cached_bytes: int
    """Of the wanted columns, in Parquet and in the cache. Saved states depend on how the second is reckoned."""


def survey_shard(
    dataset: StoredDataset, shard: Shard, small_columns: Sequence[str], wanted: Mapping[str, pa.DataType]
) -> ShardSurvey:
    """``wanted`` gives the type that each streamed column has in the cache."""
    with dataset.open_shard(shard) as file:
        rows = file.read(list(dict.fromkeys(["duration_s", *small_columns])), use_threads=False)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        names = [field.name for field in file.schema_arrow for _ in range(_count_leaves(field.type))]
    length_leaf = names.index(Length.of(dataset).source)
    stored_bytes = cached_bytes = 0
    for group, (leaf, name) in itertools.product(groups, enumerate(names)):
        if name in wanted:
            chunk = group.column(leaf)
            stored_bytes += chunk.total_compressed_size
            cached_bytes += _cached_bytes(chunk, wanted[name], group.num_rows)
    return ShardSurvey(
        rows,
        group_rows=[group.num_rows for group in groups],
        group_values=[group.column(length_leaf).num_values for group in groups],
        stored_bytes=stored_bytes,
        cached_bytes=cached_bytes,
    )


def infer_lengths(dataset: StoredDataset, shards: Sequence[Shard], surveys: Sequence[ShardSurvey]) -> np.ndarray | None:
    """Each row's length, or None unless one rule gives them all: frames = floor(seconds * rate + offset)."""
    length = Length.of(dataset)
    if length.column is None:
        return np.concatenate([length.count(survey.rows) for survey in surveys])
    if length.column.shape.count(None) > 1:
        return None
    values_per_frame = math.prod(size for size in length.column.shape if size)

    middle = len(shards) // 2
    with dataset.open_shard(shards[middle]) as file:
        sample = length.column.count_frames(file.read_row_group(0, [length.source]).column(0))
    sample_s = surveys[middle].rows["duration_s"].to_numpy()[: len(sample)]
    rate = length.column.frames_per_s or _guess_rate(sample_s, sample)

    frames: list[np.ndarray] = []
    least_offset, most_offset = -math.inf, math.inf
    for number, survey in enumerate(surveys):
        groups = np.split(survey.rows["duration_s"].to_numpy() * rate, np.cumsum(survey.group_rows)[:-1])
        for group, (exact, values) in enumerate(zip(groups, survey.group_values, strict=True)):
            frames.append(_round_to_total(exact, values // values_per_frame))
            if (number, group) == (middle, 0) and not np.array_equal(frames[-1], sample):
                return None
            # Parquet counts an empty array as one value, so the counts of such a column are not those of its frames.
            if values % values_per_frame or frames[-1].min() < 1:
                return None
            least_offset = max(least_offset, (frames[-1] - exact).max())
            most_offset = min(most_offset, (frames[-1] - exact).min() + 1)
    if least_offset > most_offset + _TOLERANCE_FRAMES:
        return None
    return np.concatenate(frames) * length.scale


def read_lengths(dataset: StoredDataset, shards: Sequence[Shard]) -> np.ndarray:
    """The slow way: read the whole column, and keep only the lengths."""
    length = Length.of(dataset)

    def read(shard: Shard) -> np.ndarray:
        return np.concatenate([length.count(rows) for rows in dataset.read_in_parts(shard, [length.source])])

    return np.concatenate(in_threads(read, shards, dataset.location))


def _guess_rate(seconds: np.ndarray, frames: np.ndarray) -> float:
    """For a column that declares none. Codecs work at whole or half frames a second."""
    if not np.ptp(seconds):
        return 0
    return round(2 * np.polyfit(seconds, frames, 1)[0]) / 2


def _round_to_total(exact: np.ndarray, total: int) -> np.ndarray:
    """Round down, and then hand out what the total lacks, largest fractions first."""
    frames = np.floor(exact).astype(np.int64)
    for_all, for_some = divmod(total - int(frames.sum()), len(frames))
    frames[np.argsort(frames - exact, kind="stable")[:for_some]] += 1
    return frames + for_all


def _count_leaves(type: pa.DataType) -> int:
    return sum(_count_leaves(type.field(number).type) for number in range(type.num_fields)) or 1


def _cached_bytes(chunk: pq.ColumnChunkMetaData, type: pa.DataType, rows: int) -> int:
    """An estimate that errs on the large side. The cache itself goes by true sizes."""
    element, shape = split_type(type)
    lists, size = rows, rows // 8 + 1  # a bit a row says whether it is null
    for axis in shape:
        size += 0 if axis else _OFFSET_BYTES * lists
        lists = lists * axis if axis else chunk.num_values
    if pa.types.is_primitive(element):
        return int(size + chunk.num_values * max(element.bit_width // 8, 1))
    texts = chunk.total_uncompressed_size
    if chunk.has_dictionary_page and chunk.is_stats_set and isinstance(chunk.statistics.max, str):
        longer = max(len(text.encode()) for text in (chunk.statistics.min, chunk.statistics.max))
        texts = max(texts, chunk.num_values * longer)  # a dictionary stores each text once
    return int(size + texts + _OFFSET_BYTES * chunk.num_values)
