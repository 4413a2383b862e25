"""The file that holds a recording's words: a book, subtitles, or a recogniser's or an aligner's output.

Reading the sources vets and stamps it, so that a bad file is named before any recognition. ``match`` finds clips in it.
"""

from ttsray.text.files.cue import TIMING, Cue
from ttsray.text.files.reading import (
    BOOKS,
    PLAIN_BOOKS,
    SUBTITLE_SUFFIXES,
    SUFFIXES,
    codec,
    encoding_in,
    has_cues,
    is_text,
    not_decoded,
    read_text_file,
)

TEXT_FILE, TEXT_STAMP = "text_file", "text_file_stamp"
CLIP_START = "_start_s"
"""A clip's time in its file, which the segmenter notes for ``match``."""

__all__ = [
    "BOOKS",
    "CLIP_START",
    "PLAIN_BOOKS",
    "SUBTITLE_SUFFIXES",
    "SUFFIXES",
    "TEXT_FILE",
    "TEXT_STAMP",
    "TIMING",
    "Cue",
    "codec",
    "encoding_in",
    "has_cues",
    "is_text",
    "not_decoded",
    "read_text_file",
]
