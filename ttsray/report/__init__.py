"""The audit of a finished dataset, and its page."""

from ttsray.core import storage
from ttsray.core.tasks import Tasks
from ttsray.report.audit import audit
from ttsray.report.findings import flags_parquet
from ttsray.report.page import render_page
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import FLAGS_NAME

REPORT_NAME = "report.html"


def write_report(dataset: StoredDataset, tasks: Tasks | None = None, *, read_audio: bool = True) -> dict[str, int]:
    """Write ``flags.parquet`` and ``report.html``. Returns the number of rows for each flag that has any.

    Without ``read_audio`` the corpus is left alone, and only clips that the last page could play get a button.
    """
    result = audit(dataset)
    flags = flags_parquet(result.findings.values(), result.rows.ids, dataset.content_key)
    storage.write_bytes(f"{dataset.location}/{FLAGS_NAME}", flags)
    storage.write_bytes(f"{dataset.location}/{REPORT_NAME}", render_page(dataset, result, read_audio).encode())
    return {flag: len(finding.rows) for flag, finding in result.findings.items() if len(finding.rows)}
