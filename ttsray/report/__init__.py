"""The flags of a finished dataset, and its page."""

import functools
from collections.abc import Callable

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.tasks import Tasks
from ttsray.report.page import render_page
from ttsray.store.audit import audit
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import FLAGS_NAME, has_current_flags, write_flags
from ttsray.store.row_order import count_rows

REPORT_NAME = "report.html"


def write_report(
    dataset: StoredDataset,
    tasks: Tasks | None = None,
    *,
    read_audio: bool = True,
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, int]:
    """Write ``flags.parquet`` and ``report.html``. Returns the number of rows for each flag that has any.

    Without ``read_audio`` only the clips that the last page lacked are read. ``warn`` is told of clips that cannot be.
    """
    tasks = tasks or Tasks()
    tasks.expect(count_rows(dataset.info.shards))
    counts, warnings = tasks.compare(functools.partial(_write, dataset, read_audio))
    for warning in warnings:
        warn(warning)
    return {flag: rows for flag, rows in counts.items() if rows}


def has_current_report(dataset: StoredDataset) -> bool:
    """False after an audit that failed or was interrupted."""
    return has_current_flags(dataset) and storage.stat(f"{dataset.location}/{REPORT_NAME}") is not None


def _write(dataset: StoredDataset, read_audio: bool, database: Database) -> tuple[dict[str, int], list[str]]:
    """The flags come first, since readers may be waiting for them. They never lie beside another state's page."""
    result = audit(dataset, database)
    page = f"{dataset.location}/{REPORT_NAME}"
    if not has_current_flags(dataset):
        storage.delete(page)
    write_flags(dataset, result, f"{dataset.location}/{FLAGS_NAME}")
    html, warnings = render_page(dataset, result, read_audio)
    storage.write_bytes(page, html.encode(errors="backslashreplace"))  # a path may be in no encoding
    return result.counts, warnings
