"""A dataset with `.pt` files, edited and brought up to date without a run."""

import functools
import io
import os

import pytest
import torch

from tests.projects import snapshot
from tests.tiny_tasks import KINDS, make_tasks
from tests.token_data import token_row, token_table, write_tokens
from ttsray.core import storage
from ttsray.run import pt_files
from ttsray.store.dataset import StoredDataset
from ttsray.store.files import write_file, write_shard
from ttsray.store.suspects import suspects
from ttsray.store.workspace import Workspace

TENSORS = ("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens")


def row(id, number):
    return token_row(number) | {"id": id, "row_stamp": f"stamp{number}"}


def saved(row, **options):
    buffer = io.BytesIO()
    torch.save({name: torch.tensor(row[name]) for name in TENSORS}, buffer, **options)
    return buffer.getvalue()


def flip(path, at, keep_time=True):
    status, data = path.stat(), bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + (not keep_time)))


class PtDataset:
    def __init__(self, out, tasks, count=20, **info):
        self.out, self.tasks = out, tasks
        rows = [row(f"clip{number}", number) for number in range(count)]
        self.dataset = write_tokens(out, rows, pt=["clips", "shards"], **info)
        self.rows = {shard.name: rows[7 * i : 7 * i + 7] for i, shard in enumerate(self.dataset.info.shards)}

    def edit(self, add=(), remove=()):
        """As a run does: the shards that lose a row make one new shard, with the added rows."""
        info, out = self.dataset.info, str(self.out)
        touched = [name for name, rows in self.rows.items() if any(row["id"] in remove for row in rows)]
        rows = [row for name in touched for row in self.rows.pop(name) if row["id"] not in remove] + list(add)
        shards = [shard for shard in info.shards if shard.name not in touched]
        if rows:
            shards.append(write_shard(out, "data", token_table(rows)))
            self.rows[shards[-1].name] = rows
        counts = info.counts.model_copy(update=dict.fromkeys(["rows_in", "rows_kept"], sum(s.rows for s in shards)))
        self.dataset = StoredDataset(out, info.model_copy(update={"shards": shards, "counts": counts}))
        write_file(out, "dataset.json", self.dataset.info.model_dump_json().encode())
        for name in touched:
            storage.delete(f"{out}/{name}")

    def sync(self):
        notes = suspects(str(self.out))
        names = [name for names in notes.values() for name in names]
        notices = pt_files.sync(self.dataset, Workspace(str(self.out), lambda: None), self.tasks, False, names)
        for note in notes:
            storage.delete(f"{self.out}/{note}")
        return notices

    def written_by_sync(self):
        before = snapshot(self.out)
        self.sync()
        return {str(path.relative_to(self.out)) for path, now in snapshot(self.out).items() if now != before.get(path)}

    def check(self, renamed=None, others=()):
        """Both folders hold these rows and nothing else. `renamed` has the names that are not `<id>.pt`."""
        renamed, read = renamed or {}, functools.partial(self._read, others)
        rows = [row for rows in self.rows.values() for row in rows]
        assert read("pt") == {renamed.get(row["id"], f"{row['id']}.pt"): saved(row) for row in rows}
        lists = {name: torch.load(io.BytesIO(data), weights_only=True) for name, data in read("pt-shards").items()}
        assert {name: [(i["id"], i["speech_tokens"].tolist()) for i in items] for name, items in lists.items()} == {
            f"{name[5:-8]}.pt": [(row["id"], row["speech_tokens"]) for row in rows] for name, rows in self.rows.items()
        }

    def _read(self, others, folder):
        names = set(storage.list_names(f"{self.out}/{folder}")).difference(others)
        return {name: storage.read_bytes(f"{self.out}/{folder}/{name}") for name in names}


every_kind = pytest.mark.parametrize("files", KINDS, indirect=True)


def synced_files(request, tmp_path):
    """For the fixture `files`."""
    files = PtDataset(tmp_path / "out", make_tasks(getattr(request, "param", "many"), tmp_path / "scratch"))
    files.sync()
    return files
