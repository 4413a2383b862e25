"""The start of every Ray Data job: a block for each piece of work."""

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from ttsray.execute.workers import pack


class Items(Datasource):
    """``ray.data.from_items`` would merge small items, and takes no CPU request by which to fuse with the work."""

    def __init__(self, items: Sequence[object]) -> None:
        super().__init__()
        self._items = items

    def estimate_inmemory_data_size(self) -> int:
        return 8 * len(self._items)

    def get_read_tasks(self, parallelism: int, *args: Any, **options: Any) -> list[ReadTask]:
        metadata = BlockMetadata(num_rows=1, size_bytes=8, input_files=None, exec_stats=None)
        return [ReadTask(functools.partial(_read, *item), metadata) for item in enumerate(self._items)]


def _read(number: int, item: object) -> list[pa.Table]:
    return [pack(number, item)]
