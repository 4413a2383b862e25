"""The flags, and what a check found in some rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.core.wording import shorten
from ttsray.store.audit.rows import AuditRows
from ttsray.store.dataset import StoredDataset

TITLES = {
    "wrong_transcript": "Wrong transcript",
    "unwritten_speech": "Speech that the text lacks",
    "speaking_rate": "Transcript does not fit",
    "wrong_speaker": "Wrong speaker",
    "same_voice": "One voice, two labels",
    "duplicate_audio": "Duplicate audio",
    "clipping": "Clipping",
    "noisy": "Noisy",
    "background": "Music or other background",
    "low_bandwidth": "Low bandwidth",
    "low_level": "Very low level",
    "long_silence": "Long silence",
    "unknown_chars": "Unknown characters",
    "over_limit": "Cut by the trainer",
}
FLAGS = tuple(TITLES)
"""The gravest first: a wrong label teaches a model more harm than poor sound does."""

WRONG_FLAGS: dict[str, Callable[[StoredDataset], bool]] = {
    "wrong_transcript": lambda dataset: "transcript_fault" in dataset.columns,
    "unwritten_speech": lambda dataset: "unwritten_s" in dataset.columns,
    "unknown_chars": lambda dataset: "lost_chars" in dataset.columns,  # unless only punctuation or symbols are lost
    "over_limit": lambda dataset: bool(dataset.columns.keys() & (dataset.info.recipe.get("limits") or {})),
}
"""The flags of rows whose text and sound do not belong together, which no trainer is given unless the user asks.

With each comes whether a dataset can have it at all. If it cannot, a reader that finds no flags needs no audit.
"""

FINDINGS_SCHEMA = pa.schema(
    {
        "flag": "int8",  # its place in FLAGS
        "score": "float64",
        "row_index": "int64",
        "id": pa.large_string(),
        "detail": pa.large_string(),
        "other_row": "int64",
        "other_id": pa.large_string(),
        "is_repeat": "bool",
    }
)


@dataclass(frozen=True)
class Finding:
    """Of one check in some rows. Each array has a value for every one of them."""

    flag: str
    rows: AuditRows
    flagged: np.ndarray
    scores: np.ndarray
    """Higher is worse."""
    describe: Callable[[int], str]
    skipped: dict[str, int]
    """The number of rows that could not be judged, by the reason."""
    others: Callable[[np.ndarray], pa.Table] | None = None
    """For the rows at some places, the ``row_index`` and ``id`` of a clip to compare with, or nulls."""
    repeats: np.ndarray | None = None
    """The rows whose fault an earlier row shows just as well. The page leaves them out."""

    def table(self) -> pa.Table:
        """The flagged rows."""
        places = np.flatnonzero(self.flagged)
        nulls = pa.nulls(len(places))
        others = self.others(places) if self.others else {"row_index": nulls, "id": nulls}
        columns = {
            "flag": np.full(len(places), FLAGS.index(self.flag)),
            "score": self.scores[places].astype(np.float64),
            "row_index": self.rows["row_index"][places],
            "id": self.rows.table["id"].take(places),
            "detail": [self.describe(row) for row in places.tolist()],
            "other_row": others["row_index"],
            "other_id": others["id"],
            "is_repeat": np.zeros(len(places), bool) if self.repeats is None else self.repeats[places],
        }
        return pa.table(columns, FINDINGS_SCHEMA)


def find(
    flag: str,
    rows: AuditRows,
    flagged: np.ndarray,
    scores: np.ndarray,
    describe: Callable[[int], str],
    skipped: Mapping[str, np.ndarray] | None = None,
) -> Finding:
    """``skipped`` marks the rows that cannot be judged. Each counts under the first reason that holds for it."""
    judged = np.ones(len(rows), bool)
    counts = {}
    for why, marked in (skipped or {}).items():
        counts[why] = int(np.count_nonzero(judged & marked))
        judged &= ~marked
    return Finding(flag, rows, flagged & judged, scores, describe, counts)


def unchecked(flag: str, rows: AuditRows, why: str, first: Mapping[str, np.ndarray] | None = None) -> Finding:
    """No row can be judged: for one of the ``first`` reasons, or else for this one."""
    everyone = np.ones(len(rows), bool)
    return find(flag, rows, everyone, everyone, str, {**(first or {}), why: everyone})


def parse_flags(typed: str, choices: Sequence[str] = FLAGS) -> tuple[str, ...]:
    """Names between commas, in any letter case and with hyphens for underscores."""
    names = tuple(name.strip().lower().replace("-", "_") for name in typed.split(",") if name.strip())
    for name in names:
        if name not in choices:
            raise UsageError(f"There is no flag {name!r}. Choose from: {', '.join(choices)}.")
    return names


def speaker_name(label: str | None) -> str:
    return "(no label)" if label is None else shorten(label)
