"""Run every check that a dataset's columns allow."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.report.findings import Finding, find, shorten
from ttsray.report.groups import firsts
from ttsray.report.rates import speaking_rate
from ttsray.report.rows import Rows, scan
from ttsray.report.voices import check_voices
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import FLAGS

_CLIPPED_SHARE = 0.0005
_LOW_DB = -40
_SILENCE_S = 1.5
_CHARACTERS_NAMED = 8


@dataclass(frozen=True)
class Audit:
    rows: Rows
    findings: dict[str, Finding]
    """By flag. A flag that cannot be checked on this dataset is left out."""


def audit(dataset: StoredDataset) -> Audit:
    rows = scan(dataset)
    clipping = _clipping(rows)
    checks = [speaking_rate(rows), *check_voices(dataset, rows, clipping), clipping, _low_level(rows)]
    checks += [_long_silence(rows), _unknown_chars(rows), _over_limit(rows, dataset.info.recipe.get("limits") or {})]
    found = {finding.flag: finding for finding in checks if finding}
    if duplicates := _duplicate_audio(rows, list(found.values())):
        found[duplicates.flag] = duplicates
    return Audit(rows, {flag: found[flag] for flag in FLAGS if flag in found})


def _duplicate_audio(rows: Rows, findings: list[Finding]) -> Finding | None:
    """One copy stays unflagged: that with the fewest other flags, then the shortest id, then the least."""
    if rows.audio is None:
        return None
    copies = np.bincount(rows.audio)
    repeated = np.flatnonzero(copies[rows.audio] > 1)
    faults = np.zeros(len(rows), np.int8)
    for finding in findings:
        faults[finding.rows] += 1
    ids = rows.ids.take(repeated)
    ranking = pa.table({"faults": faults[repeated], "length": pc.binary_length(ids), "id": ids})
    order = pc.sort_indices(ranking, [(name, "ascending") for name in ranking.column_names]).to_numpy()
    original = firsts(repeated[order], rows.audio, len(copies))[rows.audio]

    def describe(row: int) -> str:
        return f"The same audio as {shorten(rows.ids[int(original[row])].as_py(), 200)}."

    flagged = (original >= 0) & (original != np.arange(len(rows)))
    return find("duplicate_audio", flagged, copies[rows.audio], describe, original)


def _clipping(rows: Rows) -> Finding | None:
    if (share := rows.values.get("clipped_share")) is None:
        return None
    return find("clipping", share > _CLIPPED_SHARE, share, lambda row: f"{share[row]:.2%} of the samples are clipped.")


def _low_level(rows: Rows) -> Finding | None:
    if "rms_db" not in rows.values:
        return None
    level_db = rows.values["rms_db"] + 10 * np.log10(rows.values["duration_s"] / rows.speech_s)
    return find("low_level", level_db < _LOW_DB, -level_db, lambda row: f"The level is {level_db[row]:.0f} dBFS.")


def _long_silence(rows: Rows) -> Finding | None:
    before, after = rows.values.get("leading_silence_s"), rows.values.get("trailing_silence_s")
    if before is None or after is None:
        return None
    longest = np.maximum(before, after)

    def describe(row: int) -> str:
        return f"{before[row]:.1f} s of silence at the start and {after[row]:.1f} s at the end."

    return find("long_silence", longest > _SILENCE_S, longest, describe)


def _unknown_chars(rows: Rows) -> Finding | None:
    if (lost := rows.lost_chars) is None:
        return None

    def describe(row: int) -> str:
        counts = Counter(lost[row].as_py())
        named = ", ".join(f"{char!r} (U+{ord(char):04X})" for char, _ in counts.most_common(_CHARACTERS_NAMED))
        more = f" and {len(counts) - _CHARACTERS_NAMED:,} more" if len(counts) > _CHARACTERS_NAMED else ""
        return f"The tokenizer loses {named}{more}."

    lengths = pc.fill_null(pc.utf8_length(lost), 0).to_numpy()
    return find("unknown_chars", lengths > 0, lengths, describe)


def _over_limit(rows: Rows, limits: dict[str, int | None]) -> Finding | None:
    lengths = rows.charted
    kept = {column: limit for column in lengths if column.shape and (limit := limits.get(column.name))}
    if not kept:
        return None

    def describe(row: int) -> str:
        cuts = [
            f"{limit:,} of its {lengths[column][row]:,} {column.name.replace('_', ' ')}"
            for column, limit in kept.items()
            if lengths[column][row] > limit
        ]
        return f"The trainer keeps {' and '.join(cuts)}."

    fill = np.max([lengths[column] / limit for column, limit in kept.items()], axis=0)
    return find("over_limit", fill > 1, fill, describe)
