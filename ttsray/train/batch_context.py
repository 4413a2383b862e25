"""What the loader tells a dataset about the batch that it is reading.

The loader calls ``dataset[index]``, so that a user's subclass or a mix can stand in between. The rest travels here.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ttsray.train.streaming.window import OpenWindow


class BatchContext(NamedTuple):
    epoch: int
    windows: "dict[str, OpenWindow]"
    """By the ``token`` of their streamed rows."""


CURRENT: ContextVar[BatchContext | None] = ContextVar("ttsray_batch", default=None)
