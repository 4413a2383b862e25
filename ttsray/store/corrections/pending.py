"""Corrections that no run has applied yet. Whoever reads the dataset would get the rows without them."""

import shlex
import warnings

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.rows import DROPPED, LABELS
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted, printable
from ttsray.store.corrections.bindings import read_bindings
from ttsray.store.corrections.file import Edit, corrections_files, read_edits
from ttsray.store.corrections.published import Row, published_rows
from ttsray.store.dataset import StoredDataset

SAME_TIME_S = 0.005
"""A spreadsheet rounds the times that it is given."""


def named_file(dataset: StoredDataset) -> str | None:
    """The file that the last run was given."""
    named: str | None = (dataset.info.command or {}).get("corrections")
    return named


def _pending_notice(dataset: StoredDataset) -> str | None:
    """What is pending, and how to apply it. Raises ``UsageError`` for a file that cannot be understood."""
    files = corrections_files(dataset.location, named_file(dataset))
    edits = read_edits(files)
    if dataset.info.bindings:
        bindings = [one for one in read_bindings(dataset.location, dataset.info) if one.state != "implied"]
        applied = {binding.edit for binding in bindings if binding.state != "unread"}
        pending = [edit for edit in edits if edit not in applied]
        if storage.stat(files[-1]):  # a copy of the dataset on another machine may lack the file
            pending += [binding.edit for binding in bindings if binding.edit not in edits]
    else:
        pending = _changing(dataset, list(edits))
    if not pending:
        return None
    example = printable(f"the {pending[0].field} of {pending[0].id[:80]}")
    return (
        f"{dataset.location} lacks {counted(len(pending), 'change')} that you made to its corrections, "
        f"such as {example}. Apply them first: ttsray update {shlex.quote(dataset.location)}"
    )


def refuse_pending(dataset: StoredDataset) -> None:
    if notice := _pending_notice(dataset):
        raise UsageError(notice)


def warn_of_pending(dataset: StoredDataset) -> None:
    """For a trainer, which may resume while someone proofreads, and must then get the rows that it had."""
    try:
        notice = _pending_notice(dataset)
    except (UsageError, OSError) as error:
        notice = f"{dataset.location} may lack some of your corrections: {error}"
    if notice:
        warnings.warn(notice, stacklevel=3)


def _changing(dataset: StoredDataset, edits: list[Edit]) -> list[Edit]:
    """Where no run has noted what it applied, the rows tell."""
    rows = published_rows(dataset.location, dataset.info, {edit.id for edit in edits}, Tasks())
    winners: dict[tuple[str, str], tuple[Edit, Row]] = {}
    for edit in edits:
        for row in rows.find(edit.id):
            earlier = winners.get((row["id"], edit.field))
            is_outranked = earlier and earlier[0].id == row["id"] != edit.id
            if not is_outranked:
                winners[row["id"], edit.field] = edit, row
    changing = (edit for edit, row in winners.values() if _changes(edit, row))
    return [*dict.fromkeys(changing), *(edit for edit in edits if edit.merged_label)]


def _changes(edit: Edit, row: Row) -> bool:
    is_kept = row["reason"] is None
    if edit.field == "drop":
        return is_kept if edit.value == "yes" else not is_kept and row["reason"] != DROPPED
    if edit.field in LABELS:
        return bool(row[edit.field] != edit.value) if is_kept else row["reason"] == "empty_text"
    return bool(abs(float(edit.value) - (row[edit.field] or 0)) > SAME_TIME_S)
