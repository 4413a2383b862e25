"""The check for speech that no word of the text covers."""

from ttsray.store.audit.findings import Finding, find, unchecked
from ttsray.store.audit.rows import AuditRows
from ttsray.text.words import MOST_UNWRITTEN_S, UNWRITTEN_S, UNWRITTEN_SPEECH


def check_unwritten(rows: AuditRows) -> Finding:
    if UNWRITTEN_S not in rows:
        return unchecked(UNWRITTEN_SPEECH, rows, "the dataset has no word times")
    unwritten_s = rows[UNWRITTEN_S]

    def describe(row: int) -> str:
        return (
            f"No word covers {unwritten_s[row]:.2f} s of speech, such as a filler or a false start. "
            f"The limit is {MOST_UNWRITTEN_S}."
        )

    skipped = {"let in by a correction": rows["is_let_in"]} if "is_let_in" in rows else {}
    return find(UNWRITTEN_SPEECH, rows, unwritten_s > MOST_UNWRITTEN_S, unwritten_s, describe, skipped)
