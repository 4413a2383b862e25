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
    """The names in each note, by the note's location. A run deletes the notes that it has dealt with."""
    names = (name for name in storage.list_names(f"{out}/{FOLDER}") if not name.endswith(storage.TEMPORARY_SUFFIX))
    notes = (f"{out}/{FOLDER}/{name}" for name in names)
    return {note: storage.read_bytes(note).decode(errors="replace").split("\n") for note in notes}
