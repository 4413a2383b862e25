"""What a row's length is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ttsray.core import conventions
from ttsray.core.columns import Column
from ttsray.store.dataset import StoredDataset


@dataclass(frozen=True)
class Length:
    """The frames of a column times ``scale`` or, with no such column, the seconds times ``scale``."""

    column: Column | None
    scale: int

    @classmethod
    def of(cls, dataset: StoredDataset) -> Self:
        column = dataset.length_column
        return cls(column, conventions.length_scale(column, dataset.columns) if column else 100)

    @property
    def source(self) -> str:
        """The stored column that ``count`` reads."""
        return self.column.name if self.column else "duration_s"

    def count(self, rows: pa.Table) -> np.ndarray:
        if self.column:
            return self.column.count_frames(rows[self.column.name]) * self.scale
        return np.ceil(rows["duration_s"].to_numpy() * self.scale).astype(np.int64)
