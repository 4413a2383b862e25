"""The corrections file: a small table that the user owns, applied over the sources on every run."""

from ttsray.store.corrections.file import CORRECTIONS_NAME, CorrectionsFile, read_corrections

__all__ = ["CORRECTIONS_NAME", "CorrectionsFile", "read_corrections"]
