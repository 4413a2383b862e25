"""Corrections that no run has applied yet. Whoever reads the dataset would get the rows without them."""

import shlex

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.rows import DROPPED, LABELS
from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted, printable
from ttsray.store.corrections.bindings import read_bindings
from ttsray.store.corrections.file import Edit, corrections_files, read_edits
from ttsray.store.corrections.published import RowDict, published_rows
from ttsray.store.dataset import StoredDataset

SAME_TIME_S = 0.005
"""A spreadsheet rounds the times that it is given."""


def named_file(dataset: StoredDataset) -> str | None:
    """The file that the last run was given."""
    named: str | None = (dataset.info.command or {}).get("corrections")
    return named


def refuse_pending(dataset: StoredDataset, other_way: str = "") -> None:
    """``other_way`` says how the caller can do without them."""
    pending = _pending(dataset)
    if not pending:
        return
    example = printable(f"the {pending[0].field} of {pending[0].id[:80]}")
    refusal = (
        f"{dataset.location} lacks {counted(len(pending), 'change')} that you made to its corrections, "
        f"such as {example}. Apply them first: ttsray update {shlex.quote(dataset.location)}"
    )
    raise UsageError(f"{refusal}\n{other_way}".rstrip())


def _pending(dataset: StoredDataset) -> list[Edit]:
    files = corrections_files(dataset.location, named_file(dataset))
    edits = read_edits(files)
    if not dataset.info.bindings:
        return _changing(dataset, list(edits))
    bindings = [one for one in read_bindings(dataset.location, dataset.info) if one.state != "implied"]
    applied = {binding.edit for binding in bindings if binding.state != "unread"}
    pending = [edit for edit in edits if edit not in applied]
    if storage.stat(files[-1]):  # a copy of the dataset on another machine may lack the file
        pending += [binding.edit for binding in bindings if binding.edit not in edits]
    return pending


def _changing(dataset: StoredDataset, edits: list[Edit]) -> list[Edit]:
    """Where no run has noted what it applied, the rows tell."""
    rows = published_rows(dataset.location, dataset.info, {edit.id for edit in edits}, Tasks())
    winners: dict[tuple[str, str], tuple[Edit, RowDict]] = {}
    for edit in edits:
        for row in rows.find(edit.id):
            earlier = winners.get((row["id"], edit.field))
            # A clip's own line goes before its recording's.
            is_outranked = earlier and earlier[0].id == row["id"] and edit.id != row["id"]
            if not is_outranked:
                winners[row["id"], edit.field] = edit, row
    changing = (edit for edit, row in winners.values() if _changes(edit, row))
    return [*dict.fromkeys(changing), *(edit for edit in edits if edit.merged_label)]


def _changes(edit: Edit, row: RowDict) -> bool:
    is_kept = row["reason"] is None
    if edit.field == "drop":
        return is_kept if edit.value == "yes" else not is_kept and row["reason"] != DROPPED
    if edit.field in LABELS:
        return bool(row[edit.field] != edit.value) if is_kept else row["reason"] == "empty_text"
    return bool(abs(float(edit.value) - (row[edit.field] or 0)) > SAME_TIME_S)
