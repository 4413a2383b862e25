"""Turn a speech corpus into training data for text-to-speech and voice conversion."""

from typing import TYPE_CHECKING, Any

from ttsray.core.errors import TtsrayError, UsageError

if TYPE_CHECKING:
    from ttsray.execute.prepare import Summary, prepare
    from ttsray.execute.update import update

__all__ = ["Summary", "TtsrayError", "UsageError", "prepare", "update"]


def __getattr__(name: str) -> Any:
    """The pipeline is imported on first use: a trainer, and ``--help``, never need it."""
    if name not in __all__:
        raise AttributeError(f"module 'ttsray' has no attribute {name!r}")
    from ttsray.execute import prepare, update

    return getattr(update if name == "update" else prepare, name)
