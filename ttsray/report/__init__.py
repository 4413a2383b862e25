"""The flags of a finished dataset, and its page."""

import contextlib
import functools
from collections.abc import Callable

from ttsray.core import storage
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.report.page import render_page
from ttsray.store.audit import Audit, audit, in_this_process
from ttsray.store.blocks import count_rows
from ttsray.store.dataset import StoredDataset
from ttsray.store.flags import FLAGS_NAME, has_current_flags, write_flags

REPORT_NAME = "report.html"


def write_report(
    dataset: StoredDataset,
    tasks: Tasks | None = None,
    *,
    read_audio: bool = True,
    warn: Callable[[str], None] = lambda _: None,
) -> dict[str, int]:
    """Write ``flags.parquet`` and ``report.html``. Returns the number of rows for each flag that has any.

    Without ``read_audio`` the corpus is left alone, and only clips that the last page could play get a button.
    ``warn`` is told of clips that got none.
    """
    with _tasks_for(dataset, tasks) as used, audit(dataset, used) as result:
        (warnings,) = used.map(functools.partial(_write, dataset, used.scratch, read_audio), [result])
    for warning in warnings:
        warn(warning)
    return {flag: rows for flag, rows in result.counts.items() if rows}


def has_current_report(dataset: StoredDataset) -> bool:
    """False after an audit that failed or was interrupted."""
    return has_current_flags(dataset) and storage.stat(f"{dataset.location}/{REPORT_NAME}") is not None


def _tasks_for(dataset: StoredDataset, given: Tasks | None) -> contextlib.AbstractContextManager[Tasks]:
    """Few rows stay in memory, though the run's scratch space may by now be on an object store."""
    if given:
        given.expect(count_rows(dataset.info.shards))
        if given.is_large or not given.scratch.is_shared:
            return contextlib.nullcontext(given)
    return in_this_process(dataset)


def _write(dataset: StoredDataset, scratch: Scratch, read_audio: bool, result: Audit) -> list[str]:
    """The flags come first, since readers may be waiting for them. They never lie beside another state's page."""
    page = f"{dataset.location}/{REPORT_NAME}"
    if not has_current_flags(dataset):
        storage.delete(page)
    write_flags(dataset, scratch, result.runs, f"{dataset.location}/{FLAGS_NAME}")
    html, warnings = render_page(dataset, scratch, result, read_audio)
    storage.write_bytes(page, html.encode(errors="backslashreplace"))  # a path may be in no encoding
    return warnings
