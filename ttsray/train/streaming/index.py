"""What a node knows of every selected row of a streamed dataset: its place, its length and its speaker."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.threads import in_threads
from ttsray.store.dataset import StoredDataset
from ttsray.store.row_order import with_places
from ttsray.store.select import Selection
from ttsray.train import packs
from ttsray.train.cache import shards_in_order
from ttsray.train.cache_folder import write_private
from ttsray.train.rows import select_in_order
from ttsray.train.speakers import Speakers
from ttsray.train.streaming.survey import infer_lengths, read_lengths, survey_shard

_ROWS, _SHARDS = "rows.index", "shards.json"
_COLUMN_BYTES = 256  # what Arrow adds to each column of a shard, and to each column of the index


@dataclass(frozen=True)
class RowIndex:
    """The arrays with an entry per item are in order of id, in the smallest type that holds them."""

    positions: np.ndarray
    """Among the rows of all shards, selected or not."""
    lengths: np.ndarray
    speakers: Speakers | None
    cached_bytes: list[int]
    """Expected of each shard's selected rows. 0 if it has none."""
    stored_share: float
    """How much of the stored bytes the wanted columns take."""
    left_out: dict[str, int]

    @classmethod
    def build(
        cls,
        dataset: StoredDataset,
        wanted: Mapping[str, pa.DataType],
        selection: Selection,
        one_speaker: bool | None,
        may_infer_lengths: bool,
    ) -> Self:
        """With ``one_speaker=None`` the speakers are left out."""
        shards = shards_in_order(dataset)
        selected, left_out, _ = select_in_order(dataset, selection, shards)
        small = ["id"] if one_speaker is None else ["id", "speaker"]
        surveys = in_threads(lambda shard: survey_shard(dataset, shard, small, wanted), shards, dataset.location)
        lengths = infer_lengths(dataset, shards, surveys) if may_infer_lengths else None
        if lengths is None:
            lengths = read_lengths(dataset, shards)

        cached_bytes = []
        for survey, (_, place) in zip(surveys, with_places(shards), strict=True):
            share_of_rows = selected[place].mean()
            share_of_frames = lengths[place][selected[place]].sum() / max(lengths[place].sum(), 1)
            size = math.ceil(survey.cached_bytes * max(share_of_rows, share_of_frames))
            cached_bytes.append(size + _COLUMN_BYTES * len(wanted) if size else 0)
        stored_share = sum(survey.stored_bytes for survey in surveys) / sum(shard.bytes for shard in shards)

        rows = pa.concat_tables(survey.rows for survey in surveys)
        positions = pc.sort_indices(rows["id"]).to_numpy()
        positions = positions[selected[positions]]
        speakers = None
        if one_speaker is not None:
            speakers = Speakers(*map(_narrowed, Speakers.of(rows["speaker"], positions, one_speaker)))
        return cls(_narrowed(positions), _narrowed(lengths[positions]), speakers, cached_bytes, stored_share, left_out)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / _SHARDS).exists() or not (folder / _ROWS).exists():
            return None
        columns = packs.map_table(folder / _ROWS).columns
        positions, lengths, *speakers = (column.chunk(0).to_numpy() for column in columns)
        shards = json.loads((folder / _SHARDS).read_bytes())
        return cls(positions, lengths, Speakers(*speakers) if speakers else None, **shards)

    def save(self, folder: Path) -> None:
        columns = {str(number): array for number, array in enumerate(self._arrays)}
        with packs.table_writer(folder / _ROWS) as write:
            write(pa.table(columns))
        shards = {"cached_bytes": self.cached_bytes, "stored_share": self.stored_share, "left_out": self.left_out}
        write_private(folder / _SHARDS, json.dumps(shards).encode())

    @property
    def disk_bytes(self) -> int:
        """At most. It is reckoned and not measured, since the order of an epoch depends on the room that is left."""
        arrays = sum(array.nbytes + _COLUMN_BYTES for array in self._arrays)
        return arrays + _COLUMN_BYTES + len(json.dumps(self.cached_bytes)) + 100

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [self.positions, self.lengths, *(self.speakers or ())]


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(int(numbers.max())))
