"""The start of the pipeline: a block for each parcel's number."""

import functools
from typing import Any

import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata


class Numbers(Datasource):
    """``ray.data.range`` takes no CPU request, and a different one would keep it from fusing with the decoding."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def estimate_inmemory_data_size(self) -> int:
        return 8 * self._count

    def get_read_tasks(self, parallelism: int, *args: Any, **options: Any) -> list[ReadTask]:
        metadata = BlockMetadata(num_rows=1, size_bytes=8, input_files=None, exec_stats=None)
        return [ReadTask(functools.partial(_block, number), metadata) for number in range(self._count)]


def _block(number: int) -> list[pa.Table]:
    return [pa.table({"id": [number]})]
