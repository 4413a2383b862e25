"""The language of the clips that have a transcript and no label: their speaker's or their source's, by the texts.

A recogniser that must guess the language of a short clip often hears another one, and a short text tells little more.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.core.scratch import Scratch
from ttsray.core.tables import is_null, with_columns
from ttsray.text.language_id import SAMPLE_SQL, language_among, languages_of

_TEXTS = pa.schema(dict.fromkeys(("source", "speaker", "text"), pa.string()))
_LEAST_TEXTS = 5  # of a speaker who is judged apart from the source

GroupLanguages = dict[tuple[str, str | None], list[str]]
"""The languages of the texts of a source's speaker, and with no speaker, of the whole source."""


def any_unlabelled(scratch: Scratch, block: str) -> bool:
    clips = scratch.get(block, ["reason", "text", LANGUAGE_CODE])
    return bool(_is_unlabelled(clips).any())


def find_group_languages(scratch: Scratch, blocks: Sequence[str], database: Database) -> GroupLanguages:
    def texts() -> Iterator[pa.Table]:
        for clips in map(scratch.get, blocks):
            yield _with_speakers(clips.filter(_is_unlabelled(clips)))

    database.load("texts", _TEXTS, texts())
    sample = f"{SAMPLE_SQL} AS sample"
    queries = [
        f"SELECT source, NULL AS speaker, {sample} FROM texts GROUP BY source",
        f"""SELECT source, speaker, {sample} FROM texts WHERE speaker IS NOT NULL
            GROUP BY source, speaker HAVING count(*) >= {_LEAST_TEXTS}""",
    ]
    languages = {}
    for query in queries:
        for groups in database.tables(query):
            for group in groups.to_pylist():
                languages[group["source"], group["speaker"]] = languages_of(group["sample"])
    return languages


def with_text_languages(clips: pa.Table, languages: GroupLanguages) -> pa.Table:
    @functools.cache
    def language(source: str, speaker: str | None, text: str) -> str | None:
        return language_among(text, languages.get((source, speaker)) or languages[source, None])

    is_unlabelled = _is_unlabelled(clips)
    rows = _with_speakers(clips.filter(is_unlabelled))
    found = pa.array(map(language, *(rows[name].to_pylist() for name in _TEXTS.names)), pa.string())
    codes = pc.replace_with_mask(clips[LANGUAGE_CODE].combine_chunks(), pa.array(is_unlabelled), found)
    return with_columns(clips, **{LANGUAGE_CODE: codes})


def _is_unlabelled(clips: pa.Table) -> np.ndarray:
    return is_null(clips["reason"]) & is_null(clips[LANGUAGE_CODE]) & ~is_null(clips["text"])


def _with_speakers(clips: pa.Table) -> pa.Table:
    """Where a step makes the speakers, none is known yet."""
    return clips if "speaker" in clips.column_names else with_columns(clips, speaker=pa.nulls(len(clips), pa.string()))
