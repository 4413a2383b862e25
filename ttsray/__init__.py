"""Turn a speech corpus into training data for text-to-speech and voice conversion."""

import importlib
from typing import TYPE_CHECKING, Any

from ttsray.core.errors import TtsrayError, UsageError

if TYPE_CHECKING:
    from ttsray.run.prepare import Summary, prepare
    from ttsray.run.ray.cluster import connect
    from ttsray.run.update import update

__all__ = ["Summary", "TtsrayError", "UsageError", "connect", "prepare", "update"]

_MODULES = {"Summary": "prepare", "connect": "ray.cluster", "prepare": "prepare", "update": "update"}


def __getattr__(name: str) -> Any:
    """The pipeline is imported on first use: a trainer, and ``--help``, never need it."""
    if name not in _MODULES:
        raise AttributeError(f"module 'ttsray' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ttsray.run.{_MODULES[name]}"), name)
