"""Corpus formats, read into rows. A row that cannot be used stays, with its reason."""

from ttsray.sources.corpus import Corpus, iter_rows, read_sources
from ttsray.sources.options import SourceOptions

__all__ = ["Corpus", "SourceOptions", "iter_rows", "read_sources"]
