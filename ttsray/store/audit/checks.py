"""The checks that look at one row alone. Each reason gives the limit beside the value."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.tables import is_null
from ttsray.core.wording import shorten
from ttsray.store.audit.findings import WRONG_FLAGS, Finding, find, unchecked
from ttsray.store.audit.rows import (
    BACKGROUND,
    BANDWIDTH,
    MIN_SNR_DB,
    MIN_SPEECH_S,
    SNR,
    AuditRows,
    charted,
    measured,
    stream_rows,
)
from ttsray.store.audit.unwritten import check_unwritten
from ttsray.store.dataset import StoredDataset

_CLIPPED_SHARE = 0.0005
_LOW_DB = -40
_SILENCE_S = 1.5
_CHARACTERS_NAMED = 8
_MIN_BANDWIDTH_HZ = 5_800  # a resampler spreads the 4 kHz of a telephone line up to 5.5
_WIDE_RATE = 16_000
MIN_BACKGROUND_QUALITY = 3.2

UNMEASURED = "not measured in this dataset"
NOT_RECOGNISED = "no recogniser has listened"
TOO_SHORT = f"under {MIN_SPEECH_S:g} s of sound"


def check_rows(dataset: StoredDataset, database: Database) -> Iterator[Finding]:
    for rows in stream_rows(database, "FROM clips"):
        yield from _check_texts(dataset, rows)
        for check in (clipping, _noisy, _background, low_bandwidth, _low_level, _long_silence, _unknown_chars):
            yield check(rows)
        yield _over_limit(dataset, rows)


def can_have_wrong_texts(dataset: StoredDataset) -> bool:
    return any(WRONG_FLAGS[flag](dataset) for flag in ("wrong_transcript", "unwritten_speech"))


def wrong_texts(dataset: StoredDataset, table: pa.Table) -> dict[int, tuple[str, str]]:
    """For stored rows with the ``audited_columns``: the gravest flag of each whose text is not what is said, and why.

    The other wrong flags are about one trainer's tokens, and say nothing about the row as such.
    """
    found: dict[int, tuple[str, str]] = {}
    for finding in _check_texts(dataset, AuditRows(pa.table(measured(table)))):
        for row in np.flatnonzero(finding.flagged).tolist():
            found.setdefault(row, (finding.flag, finding.describe(row)))
    return found


def _check_texts(dataset: StoredDataset, rows: AuditRows) -> Iterator[Finding]:
    yield _wrong_transcript(dataset, rows)
    yield check_unwritten(rows)


def _wrong_transcript(dataset: StoredDataset, rows: AuditRows) -> Finding:
    skipped = {"no transcript": np.isnan(rows["letters_per_s"])}
    if "transcript_fault" not in rows:
        why = "the recipe chose the text by what it heard" if dataset.info.section_of("text") else NOT_RECOGNISED
        return unchecked("wrong_transcript", rows, why, skipped)
    faults, cer = rows.table["transcript_fault"], rows["cer"]
    skipped["Whisper does not know the language, or could not tell it"] = np.isnan(cer) & is_null(faults)
    limit = dataset.info.settings_of("cer").get("max_cer", 1)

    def describe(row: int) -> str:
        fault = shorten(faults[row].as_py(), 200)
        over = f" {cer[row]:.0%} of the letters differ, and the limit is {limit:.0%}." if cer[row] > limit else ""
        return f"{fault[:1].upper()}{fault[1:]}.{over}"

    return find("wrong_transcript", rows, faults.is_valid().to_numpy(), cer, describe, skipped)


def clipping(rows: AuditRows) -> Finding:
    if "clipped_share" not in rows:
        return unchecked("clipping", rows, UNMEASURED)
    share = rows["clipped_share"]

    def describe(row: int) -> str:
        return f"{share[row]:.2%} of the samples are clipped, and the limit is {_CLIPPED_SHARE:.2%}."

    return find("clipping", rows, share > _CLIPPED_SHARE, share, describe)


def _noisy(rows: AuditRows) -> Finding:
    if SNR not in rows:
        return unchecked("noisy", rows, UNMEASURED)
    snr_db = rows[SNR]

    def describe(row: int) -> str:
        return f"The ratio of speech to noise is about {int(snr_db[row] // 1)} dB, and the limit is {MIN_SNR_DB}."

    skipped = {TOO_SHORT: rows["speech_s"] < MIN_SPEECH_S}
    return find("noisy", rows, snr_db < MIN_SNR_DB, -snr_db, describe, skipped)


def _background(rows: AuditRows) -> Finding:
    why = "not scored, which --check-quality does"
    if BACKGROUND not in rows:
        return unchecked("background", rows, why)
    score = rows[BACKGROUND]

    def describe(row: int) -> str:
        return (
            f"Music or other sound lies under the speech: the background is rated {score[row]:.2f} of 5, "
            f"and the limit is {MIN_BACKGROUND_QUALITY}."
        )

    skipped = {why: np.isnan(score), TOO_SHORT: rows["speech_s"] < MIN_SPEECH_S}
    return find("background", rows, score < MIN_BACKGROUND_QUALITY, -score, describe, skipped)


def low_bandwidth(rows: AuditRows) -> Finding:
    """A file of a low rate promises no more than it holds."""
    if BANDWIDTH not in rows or "sample_rate" not in rows:
        return unchecked("low_bandwidth", rows, UNMEASURED)
    top_hz, rate = np.maximum(rows[BANDWIDTH], 1), rows["sample_rate"]

    def describe(row: int) -> str:
        return (
            f"The sound ends at {top_hz[row] / 1000:.1f} kHz, and the limit is {_MIN_BANDWIDTH_HZ / 1000:g}. "
            f"The file could hold {rate[row] / 2000:.1f} kHz."
        )

    skipped = {f"a sample rate under {_WIDE_RATE // 1000} kHz": rate < _WIDE_RATE}
    skipped[TOO_SHORT] = rows["speech_s"] < MIN_SPEECH_S
    return find("low_bandwidth", rows, top_hz < _MIN_BANDWIDTH_HZ, rate / 2 / top_hz, describe, skipped)


def _low_level(rows: AuditRows) -> Finding:
    if "rms_db" not in rows:
        return unchecked("low_level", rows, UNMEASURED)
    level_db = rows["rms_db"] + 10 * np.log10(rows["duration_s"] / rows["speech_s"])

    def describe(row: int) -> str:
        return f"The level is {level_db[row]:.1f} dBFS, and the limit is {_LOW_DB}."

    return find("low_level", rows, level_db < _LOW_DB, -level_db, describe)


def _long_silence(rows: AuditRows) -> Finding:
    if "leading_silence_s" not in rows or "trailing_silence_s" not in rows:
        return unchecked("long_silence", rows, UNMEASURED)
    before, after = rows["leading_silence_s"], rows["trailing_silence_s"]
    longest = np.maximum(before, after)

    def describe(row: int) -> str:
        return (
            f"{before[row]:.1f} s of silence at the start and {after[row]:.1f} s at the end; the limit is {_SILENCE_S}."
        )

    return find("long_silence", rows, longest > _SILENCE_S, longest, describe)


def _unknown_chars(rows: AuditRows) -> Finding:
    if "lost_chars" not in rows:
        return unchecked("unknown_chars", rows, "the recipe has no tokenizer")
    lost = rows.table["lost_chars"]

    def describe(row: int) -> str:
        counts = Counter(lost[row].as_py())
        named = ", ".join(f"{char!r} (U+{ord(char):04X})" for char, _ in counts.most_common(_CHARACTERS_NAMED))
        more = f" and {len(counts) - _CHARACTERS_NAMED:,} more" if len(counts) > _CHARACTERS_NAMED else ""
        return f"The tokenizer loses {named}{more}."

    lengths = pc.fill_null(pc.utf8_length(lost), 0).to_numpy()
    return find("unknown_chars", rows, lengths > 0, lengths, describe)


def _over_limit(dataset: StoredDataset, rows: AuditRows) -> Finding:
    limits = dataset.info.recipe.get("limits") or {}
    kept = []
    for name, column in charted(dataset).items():
        if column.shape and limits.get(column.name):
            kept.append((column.name.replace("_", " "), rows[name], limits[column.name]))
    if not kept:
        return unchecked("over_limit", rows, "the recipe sets no limit")

    def describe(row: int) -> str:
        cuts = [f"{limit:,} of its {frames[row]:,} {name}" for name, frames, limit in kept if frames[row] > limit]
        return f"The trainer keeps {' and '.join(cuts)}."

    fill = np.max([frames / limit for _, frames, limit in kept], axis=0)
    return find("over_limit", rows, fill > 1, fill, describe)
