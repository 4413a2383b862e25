"""Files that ``verify`` or a reader found damaged. A run does not read all of a large dataset, but it reads these."""

import hashlib

from ttsray.core import storage

FOLDER = ".ttsray/suspects"
RERUN = "Run ttsray update on the dataset to rebuild it."


def report_damage(out: str, names: list[str]) -> str:
    """Leave word of these files, named relative to ``out``, for the next run. Returns the advice that mends them."""
    data = "\n".join(names).encode()
    try:
        storage.write_bytes(f"{out}/{FOLDER}/{hashlib.sha256(data).hexdigest()[:20]}", data)
    except OSError:  # a reader may have no right to write
        return "Delete what is damaged, then run ttsray update on the dataset to rebuild it."
    return RERUN


def suspects(out: str) -> dict[str, list[str]]:
    """The files that each report names, by the report's own name. A run deletes the reports that it has dealt with."""
    reports = {}
    for name in storage.list_names(f"{out}/{FOLDER}"):
        if not name.endswith(storage.TEMPORARY_SUFFIX):
            text = storage.read_bytes(f"{out}/{FOLDER}/{name}").decode(errors="replace")
            reports[f"{FOLDER}/{name}"] = text.split("\n")
    return reports
