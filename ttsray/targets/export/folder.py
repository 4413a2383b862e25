"""An export's folder. It may also hold the trainer's files and the user's edits, and neither is ever lost.

```
ttsray_export.json   the names that are the export's own. A name enters before its file, and leaves after it
.ttsray_written      each file's digest, size, time and key
.ttsray_dataset      the dataset that it came from
```
"""

import contextlib
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from ttsray.core.batching import batched
from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.wording import counted, printable
from ttsray.store.dataset import StoredDataset
from ttsray.store.file_diff import FOUND, diff_files
from ttsray.targets.export import takeover
from ttsray.targets.export.derived import derived_files
from ttsray.targets.export.guards import check_is_folder
from ttsray.targets.export.layout import Content
from ttsray.targets.export.memo import Memo
from ttsray.targets.export.origin import check_origin, read_origin, write_origin
from ttsray.targets.export.record import RecordFields, recorded_names, write_record
from ttsray.targets.export.spool import Spool, load_rows, tuples
from ttsray.targets.export.staging import Staged, StagedBatches, Written, remove_temporary_files, stage

_MEMO_NAME = ".ttsray_written"
_NAMES = pa.schema({"name": pa.string()})
_WRITTEN = pa.schema(zip(Written._fields, ["string", "int64", "int64", "string", "int64", "string"], strict=True))
_ENTRIES = pa.schema([*_NAMES, *_WRITTEN])
_ENTRY_COLUMNS = ["name", "digest", "size", "time", "recorded_key", "frames", "note"]
"""Of the table ``files``: a name, and its ``Written``."""
_ENTRY = ", ".join(_ENTRY_COLUMNS)
_ENTRIES_AT_ONCE = 4096


class ExportFolder:
    """``run.export`` gives the order of the calls. Nothing is changed before ``writing``."""

    def __init__(self, path: Path, dataset: StoredDataset, database: Database) -> None:
        self._path, self._dataset, self._database = path, dataset, database
        self._memo = Memo(path / _MEMO_NAME, _WRITTEN)
        self._changes: Counter[str] = Counter()
        self._first_edited = ""
        load_rows(database, "earlier", _NAMES, ([name] for name in recorded_names(path)))
        if load_rows(database, "found", FOUND, self._sizes_and_times(Spool(database, "FROM earlier"))):
            check_origin(path, dataset)

    def compare(self, lists: Collection[str]) -> int:
        """Compare the table ``wanted`` and these lists with the folder. Returns the number of rows' files to write."""
        database = self._database
        load_rows(database, "lists", _NAMES, ([name] for name in lists))
        database.create("wanted", "FROM wanted UNION ALL BY NAME FROM lists")
        self._load_recorded()
        diff_files(database)
        for folder in self._folders("is_wanted"):
            check_is_folder(folder)
        for (name,) in Spool(database, "SELECT name FROM files WHERE is_wanted AND NOT is_recorded ORDER BY name"):
            path = f"{self._path}/{name}"
            if os.path.lexists(path):
                raise UsageError(f"{path} exists, and no export wrote it. Move it away, or choose another --to.")
        load_rows(database, "only_touched", _ENTRIES, self._only_touched())
        due = database.create(
            "due",
            """FROM files ANTI JOIN only_touched USING (name)
            WHERE key IS NOT NULL AND NOT (is_current AND is_untouched)""",
        )
        self._changes["unchanged"] = database.value("SELECT count(key) FROM files") - due
        return due

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Leaves no temporary file, whether of this export or of one that was killed."""
        database = self._database
        folders = {self._path, *self._folders("true")}
        try:
            for entries in batched(Spool(database, "FROM taken_over UNION ALL FROM only_touched"), _ENTRIES_AT_ONCE):
                self._memo.add((name, entry) for name, *entry in entries)
            write_origin(self._path, self._dataset)
            if database.value("SELECT bool_or(NOT is_recorded) FROM files"):
                write_record(self._path, {"files": self._names("true")})
            for folder in self._folders("is_wanted"):
                folder.mkdir(parents=True, exist_ok=True)
            yield
        finally:
            for folder in folders:
                remove_temporary_files(folder)

    def remove_list(self, name: str) -> None:
        self._clear(name, self._lists_entries().get(name))

    def write_due(self, order: str, write: Callable[[pa.Table], StagedBatches]) -> None:
        """Afterwards the table ``written`` has every file's entry."""
        due = Spool(self._database, f"FROM due ORDER BY {order}, name")
        for table in due.tables():
            earlier = dict(map(_entry, tuples(table.select(_ENTRY_COLUMNS))))
            # Closing ends the layout's threads, which has to come before the temporary files are removed.
            with contextlib.closing(write(table)) as batches:
                for staged in batches:
                    self._publish(staged, earlier)
        if len(due):
            self._memo.load(self._database, "written")

    def write_lists(self, lists: Mapping[str, Content]) -> None:
        staged = {name: stage(f"{self._path}/{name}", functools.partial(_write, own)) for name, own in lists.items()}
        self._publish(staged, self._lists_entries())

    def finish(self, fields: RecordFields) -> None:
        """Trainers list whatever they find in a folder, so files that are no longer wanted must go."""
        database = self._database
        for name, earlier in map(_entry, Spool(database, f"SELECT {_ENTRY} FROM files WHERE NOT is_wanted")):
            self._changes["removed"] += self._clear(name, earlier)
        for folder in self._folders("NOT is_wanted"):
            with contextlib.suppress(OSError):  # it holds other files
                while folder != self._path:
                    folder.rmdir()
                    folder = folder.parent
        write_record(self._path, {**fields, "files": self._names("is_wanted")})
        if self._memo.lines > database.value("SELECT count(*) FROM wanted"):
            self._memo.load(database, "written")
            entries = Spool(database, "FROM written SEMI JOIN wanted USING (name)")
            self._memo.replace((name, entry) for name, *entry in entries)

    def summary(self) -> list[str]:
        changes = ", ".join(f"{self._changes[what]:,} {what}" for what in ("written", "unchanged", "removed"))
        lines = [f"Files: {changes}."]
        if edited := self._changes["edited"]:
            kept = f"Kept {counted(edited, 'file')} that had been edited since the last export"
            lines.append(f"{kept}, with .edited added to the name: {printable(self._first_edited)}")
        return lines

    def _sizes_and_times(self, names: Spool) -> Iterator[tuple[str, int, int]]:
        for (name,) in names:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                status = os.lstat(f"{self._path}/{name}")
                yield name, status.st_size, status.st_mtime_ns

    def _load_recorded(self) -> None:
        database = self._database
        self._memo.load(database, "written")
        taken_over = () if read_origin(self._path) else takeover.unedited_files(database, self._path)
        load_rows(database, "taken_over", _ENTRIES, ((name, *entry) for name, entry in taken_over))
        database.create(
            "recorded",
            """SELECT * RENAME (key AS recorded_key)
            FROM earlier LEFT JOIN (FROM written UNION ALL FROM taken_over) USING (name)""",
        )

    def _only_touched(self) -> Iterator[tuple[Any, ...]]:
        """New entries for the files that have another time and the same content, as in a copy of the folder."""
        touched = f"SELECT {_ENTRY} FROM files WHERE is_current AND is_there AND NOT is_untouched"
        for name, earlier in map(_entry, Spool(self._database, touched)):
            found = earlier.found_at(f"{self._path}/{name}") if earlier else None
            if found:
                yield name, *found

    def _names(self, condition: str) -> Iterator[str]:
        return (name for (name,) in Spool(self._database, f"SELECT name FROM files WHERE {condition} ORDER BY name"))

    def _folders(self, condition: str) -> list[Path]:
        query = f"SELECT DISTINCT regexp_replace(name, '[^/]*$', '') FROM files WHERE {condition}"
        return [self._path / folder for (folder,) in self._database.rows(query)]

    def _lists_entries(self) -> dict[str, Written | None]:
        return dict(map(_entry, self._database.rows(f"SELECT {_ENTRY} FROM files WHERE is_wanted AND key IS NULL")))

    def _publish(self, staged: Mapping[str, Staged], earlier: Mapping[str, Written | None]) -> None:
        """Old files go, the memo is told, new files come. So after a kill, no file of ours looks like an edited one."""
        entries, moves = {}, {}
        for name, (temporary, file) in staged.items():
            path = f"{self._path}/{name}"
            same = file.found_at(path, trust_time=False)
            entries[name] = same or file
            self._changes["unchanged" if same else "written"] += 1
            if same:
                os.unlink(temporary)
                if same.is_link:
                    self._drop_outdated(name, earlier[name], file)
            else:
                self._clear(name, earlier[name])
                moves[temporary] = path
        self._memo.add((name, entry) for name, entry in entries.items() if entry != earlier[name])
        for temporary, path in moves.items():
            os.replace(temporary, path)

    def _drop_outdated(self, name: str, earlier: Written | None, link: Written) -> None:
        """A link stays as it is when the audio behind it changes. Its key tells, or for want of one, the times."""
        for derived in derived_files(self._path, name):
            if earlier and earlier.key:
                is_outdated = earlier.key != link.key
            else:
                is_outdated = os.path.getmtime(derived) < os.path.getmtime(self._path / name)
            if is_outdated:
                os.unlink(derived)

    def _clear(self, name: str, earlier: Written | None) -> bool:
        """Make room for a file. Returns whether one of ours was removed."""
        path = f"{self._path}/{name}"
        for derived in derived_files(self._path, name):
            os.unlink(derived)
        if not os.path.lexists(path):
            return False
        is_as_written = earlier is not None and earlier.found_at(path) is not None
        if not is_as_written and os.lstat(path).st_size:  # a power cut can leave an empty file
            self._set_aside(path)
            return False
        if backup := takeover.backup_name(name, earlier):
            os.replace(path, self._path / backup)
        else:
            os.unlink(path)
        return True

    def _set_aside(self, path: str) -> None:
        names = (f"{path}.edited{number if number > 1 else ''}" for number in itertools.count(1))
        free = next(name for name in names if not os.path.lexists(name))
        os.rename(path, free)
        self._changes["edited"] += 1
        self._first_edited = self._first_edited or free


def _entry(row: tuple[Any, ...]) -> tuple[str, Written | None]:
    name, *fields = row
    return name, None if fields[0] is None else Written(*fields)


def _write(content: Content, file: BinaryIO) -> None:
    if callable(content):
        content(file)
    else:
        file.writelines(piece.encode() for piece in content)
