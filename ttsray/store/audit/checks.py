"""The checks that look at one row alone."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from ttsray.store.audit.findings import Finding, find
from ttsray.store.audit.rows import Rows, chart_name, charted
from ttsray.store.dataset import StoredDataset

_CLIPPED_SHARE = 0.0005
_LOW_DB = -40
_SILENCE_S = 1.5
_CHARACTERS_NAMED = 8


def check_rows(dataset: StoredDataset, rows: Rows) -> list[Finding | None]:
    return [clipping(rows), _low_level(rows), _long_silence(rows), _unknown_chars(rows), _over_limit(dataset, rows)]


def clipping(rows: Rows) -> Finding | None:
    if "clipped_share" not in rows:
        return None
    share = rows["clipped_share"]
    return find("clipping", share > _CLIPPED_SHARE, share, lambda row: f"{share[row]:.2%} of the samples are clipped.")


def _low_level(rows: Rows) -> Finding | None:
    if "rms_db" not in rows:
        return None
    level_db = rows["rms_db"] + 10 * np.log10(rows["duration_s"] / rows["speech_s"])
    return find("low_level", level_db < _LOW_DB, -level_db, lambda row: f"The level is {level_db[row]:.0f} dBFS.")


def _long_silence(rows: Rows) -> Finding | None:
    if "leading_silence_s" not in rows or "trailing_silence_s" not in rows:
        return None
    before, after = rows["leading_silence_s"], rows["trailing_silence_s"]
    longest = np.maximum(before, after)

    def describe(row: int) -> str:
        return f"{before[row]:.1f} s of silence at the start and {after[row]:.1f} s at the end."

    return find("long_silence", longest > _SILENCE_S, longest, describe)


def _unknown_chars(rows: Rows) -> Finding | None:
    if "lost_chars" not in rows:
        return None
    lost = rows.table["lost_chars"]

    def describe(row: int) -> str:
        counts = Counter(lost[row].as_py())
        named = ", ".join(f"{char!r} (U+{ord(char):04X})" for char, _ in counts.most_common(_CHARACTERS_NAMED))
        more = f" and {len(counts) - _CHARACTERS_NAMED:,} more" if len(counts) > _CHARACTERS_NAMED else ""
        return f"The tokenizer loses {named}{more}."

    lengths = pc.fill_null(pc.utf8_length(lost), 0).to_numpy()
    return find("unknown_chars", lengths > 0, lengths, describe)


def _over_limit(dataset: StoredDataset, rows: Rows) -> Finding | None:
    limits = dataset.info.recipe.get("limits") or {}
    kept = [
        (column.name.replace("_", " "), rows[chart_name(column)], limit)
        for column in charted(dataset)
        if column.shape and (limit := limits.get(column.name))
    ]
    if not kept:
        return None

    def describe(row: int) -> str:
        cuts = [f"{limit:,} of its {frames[row]:,} {name}" for name, frames, limit in kept if frames[row] > limit]
        return f"The trainer keeps {' and '.join(cuts)}."

    fill = np.max([frames / limit for _, frames, limit in kept], axis=0)
    return find("over_limit", fill > 1, fill, describe)
