"""Give the clips of recordings their language, from the guesses that the recogniser has stored so far.

A new clip has none, and is recognised in its likeliest language. The next plan settles it, and only a clip that comes
out in another language is recognised again.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.let_in import are_let_in
from ttsray.core.rows import LANGUAGE_CODE, LANGUAGE_GUESSES, SOURCE_ROW, correction_of
from ttsray.core.scratch import Scratch
from ttsray.core.tables import equals, is_null, spread_over, with_columns
from ttsray.plan.clips import KNOWN_HASH, with_block_and_row
from ttsray.steps.recogniser import Recogniser, Settled
from ttsray.store.files import read_table

OTHER_LANGUAGE, UNKNOWN_LANGUAGE = "other_language", "unknown_language"

GIVEN_LABEL, GIVEN_CODE, CLIP_GUESSES = "_given_label", "_given_code", "_guesses"
"""Columns of the clip table: ``language`` and its code as they were before any guess, and the clip's guesses."""

STORED_GUESSES = pa.schema(dict.fromkeys(("audio_stamp", "audio_hash", LANGUAGE_GUESSES), pa.string()))
_CLIPS = pa.schema(
    {"block": pa.int32(), "row": pa.int32(), "duration_s": pa.float64()}
    | dict.fromkeys(("source", "audio_stamp", KNOWN_HASH), pa.string())
)


class Guesses(NamedTuple):
    tables: dict[int, str]
    """By block: ``row`` and the guesses of those of its clips that have any."""
    usual: dict[str, str]
    """By source: the language that is heard most in it."""


def read_stored_guesses(out: str, shard: str) -> pa.Table:
    """A shard that is damaged has none. The plan notices the damage."""
    with contextlib.suppress(pa.ArrowInvalid, OSError):
        return read_table(f"{out}/{shard}", STORED_GUESSES.names)
    return STORED_GUESSES.empty_table()


def find_guesses(scratch: Scratch, blocks: Sequence[str], stored: Sequence[str], database: Database) -> Guesses:
    """By a clip's stamp or, if its file has moved, by its samples. ``stored`` are tables of ``STORED_GUESSES``."""
    clips = (with_block_and_row(scratch.get(name, _CLIPS.names[2:]), number) for number, name in enumerate(blocks))
    database.load("clips", _CLIPS, clips)
    database.load("stored", STORED_GUESSES, map(scratch.get, stored))
    database.create("by_stamp", f"SELECT audio_stamp, min({LANGUAGE_GUESSES}) AS by_stamp FROM stored GROUP BY ALL")
    database.create(
        "by_hash", f"SELECT audio_hash AS {KNOWN_HASH}, min({LANGUAGE_GUESSES}) AS by_hash FROM stored GROUP BY ALL"
    )
    database.create("clips", "FROM clips LEFT JOIN by_stamp USING (audio_stamp)")
    database.create(
        "guessed",
        f"""SELECT block, row, source, duration_s, coalesce(by_stamp, by_hash) AS guesses
            FROM clips LEFT JOIN by_hash USING ({KNOWN_HASH}) WHERE guesses IS NOT NULL""",
    )
    database.create(
        "heard",
        """SELECT source, split_part(guess, ':', 1) AS code, sum(duration_s * split_part(guess, ':', 2)::DOUBLE) AS s
           FROM (SELECT source, duration_s, unnest(string_split(guesses, ' ')) AS guess FROM guessed) GROUP BY ALL""",
    )
    usual = dict(database.rows("SELECT source, first(code ORDER BY s DESC, code) FROM heard GROUP BY source"))
    groups = database.groups("block", "SELECT block, row, guesses FROM guessed ORDER BY block")
    return Guesses({block: scratch.put(rows) for block, rows in groups}, usual)


def with_settled_languages(
    clips: pa.Table, found: pa.Table, usual: Mapping[str, str], recogniser: Recogniser
) -> pa.Table:
    """``found`` is the block's table of ``Guesses``."""
    clips = with_columns(clips, **{CLIP_GUESSES: spread_over(found, found["row"], len(clips))["guesses"]})
    codes = clips[GIVEN_CODE].to_pylist()
    faults = np.full(len(clips), None)
    for row, settled in _settled(clips, usual, recogniser):
        codes[row], faults[row] = settled
    faults[are_let_in(clips["audio_stamp"])] = None

    # What an earlier plan rejected is judged again, since more of the recording may be known now.
    is_open = is_null(clips["reason"]) | equals(clips["reason"], OTHER_LANGUAGE)
    details, code_cells = pa.array(faults, pa.string()), pa.array(codes, pa.string())
    return with_columns(
        clips,
        reason=pc.if_else(is_open, pc.if_else(details.is_valid(), OTHER_LANGUAGE, None), clips["reason"]),
        detail=pc.if_else(is_open, details, clips["detail"]),
        language=pc.coalesce(clips[GIVEN_LABEL], code_cells),
        **{LANGUAGE_CODE: code_cells},
    )


def _settled(clips: pa.Table, usual: Mapping[str, str], recogniser: Recogniser) -> Iterator[tuple[int, Settled]]:
    """For the clips that have guesses. A user's correction is never doubted."""
    rows = np.flatnonzero(~is_null(clips[CLIP_GUESSES]) & is_null(clips[correction_of("language")]))
    cells = clips.select([SOURCE_ROW, "source", GIVEN_CODE, "duration_s", CLIP_GUESSES]).take(rows)
    by_recording: dict[tuple[int, str, str | None], dict[int, tuple[float, str]]] = defaultdict(dict)
    for row, recording, source, given, duration_s, guesses in zip(rows, *cells.to_pydict().values(), strict=True):
        by_recording[recording, source, given][row] = duration_s, guesses
    for (_, source, given), own in by_recording.items():
        settled = recogniser.settle_languages(list(own.values()), given, usual[source])
        yield from zip(own, settled, strict=True)
