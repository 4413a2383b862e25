"""The language of the clips that have a transcript and no label: their speaker's or their source's, by the texts.

A recogniser that must guess the language of a short clip often hears another one, and a short text tells little more.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import is_null, with_columns, with_null_columns
from ttsray.text.language_id import GROUPED_TEXTS, TextLanguages


def any_unlabelled(scratch: Scratch, block: str) -> bool:
    clips = scratch.get(block, ["reason", "text", LANGUAGE_CODE])
    return bool(_is_unlabelled(clips).any())


def find_text_languages(scratch: Scratch, blocks: Sequence[str], database: Database) -> TextLanguages:
    database.load("texts", GROUPED_TEXTS, (_unlabelled_texts(scratch.get(block)) for block in blocks))
    return TextLanguages(database)


def with_text_languages(clips: pa.Table, languages: TextLanguages) -> pa.Table:
    texts = _unlabelled_texts(clips).to_pydict()
    found = pa.array(map(functools.cache(languages.of), *texts.values()), pa.string())
    codes = pc.replace_with_mask(clips[LANGUAGE_CODE].combine_chunks(), pa.array(_is_unlabelled(clips)), found)
    return with_columns(clips, **{LANGUAGE_CODE: codes})


def _unlabelled_texts(clips: pa.Table) -> pa.Table:
    """Where a step makes the speakers, none is known yet."""
    texts = with_null_columns(with_columns(clips, text_group=clips["source"]), GROUPED_TEXTS)
    return texts.select(GROUPED_TEXTS.names).filter(_is_unlabelled(clips))


def _is_unlabelled(clips: pa.Table) -> np.ndarray:
    return is_null(clips["reason"]) & is_null(clips[LANGUAGE_CODE]) & ~is_null(clips["text"])
