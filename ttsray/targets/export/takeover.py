"""Folders of release 0.1.0, whose ``chatterbox``, ``ttts``, ``rvc`` and ``applio`` recorded only their files' names.

Such an export wrote its files in one go, and its list last. So a file is taken to be unedited unless it is newer than
the end of that export.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from ttsray.core.database import Database
from ttsray.targets.export.record import RECORD_NAME
from ttsray.targets.export.spool import Spool
from ttsray.targets.export.staging import LINK, Written

_LISTS = ["data.jsonl", "filelist.txt"]
_LONGEST_PAUSE_NS = 120 * 10**9
"""Between two files of one export, as for reading a shard."""
_LIST_DELAY_NS = 250_000_000
_LIST_NS_PER_BYTE = 100


def unedited_files(database: Database, folder: Path) -> Iterator[tuple[str, Written]]:
    """Entries for the files in the table ``found`` that ``written`` has none for. They have no digest and no key."""
    if not database.create("unknown", "FROM found ANTI JOIN written USING (name)"):
        return
    ended = max((folder / RECORD_NAME).stat().st_mtime_ns, _last_file_ns(database))
    for name, size, time in Spool(database, "SELECT name, size_now, time_now FROM unknown"):
        delay_ns = _LIST_DELAY_NS + size * _LIST_NS_PER_BYTE if name in _LISTS else 0
        if os.path.islink(folder / name):
            yield name, Written(LINK + os.readlink(folder / name), size, time)
        elif time <= ended + delay_ns:
            yield name, Written("", size, time)


def backup_name(name: str, earlier: Written | None) -> str | None:
    """Copying a folder can hide an edit's time. So a list is kept all the same, where no trainer looks."""
    is_taken_over = earlier is not None and not earlier.digest
    return f".ttsray_old_{name}" if is_taken_over and name in _LISTS else None


def _last_file_ns(database: Database) -> int:
    """The time of the first file, from the middle one on, that no other soon follows."""
    times = "SELECT time_now FROM unknown WHERE NOT list_contains($lists, name) ORDER BY time_now"
    spool = Spool(database, times, lists=_LISTS)
    last = 0
    for number, (time,) in enumerate(spool):
        if 2 * number >= len(spool) and time - last > _LONGEST_PAUSE_NS:
            break
        last = time
    return last
