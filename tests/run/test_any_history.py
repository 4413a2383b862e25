"""Whatever happens between runs and during them, the end equals a fresh run, and no model does its work twice."""

import contextlib
import os
import random
import shutil

import pandas as pd
import pytest

from tests.in_process import use_tiny_blocks, use_tiny_tables
from ttsray.core import storage
from ttsray.store.dataset import open_dataset
from ttsray.store.journal import Journal

OPTIONS = {"shard_mb": 0.02, "allow_shrink": True}


class Interrupted(BaseException):
    pass


class History:
    def __init__(self, project, monkeypatch, seed, **options):
        self.project, self.monkeypatch, self.rng = project, monkeypatch, random.Random(seed)
        self.options, self.off, self.hidden, self.paid = OPTIONS | options, [], set(), set()
        (project.folder / "hidden").mkdir()

    def edit(self):
        project, rng = self.project, self.rng
        id = rng.choice(sorted(set(project.rows) - self.hidden))
        edits = [
            project.add,
            lambda: project.record(id),
            lambda: project.rows.pop(id),
            lambda: project.rows[id].update(text=f"text {rng.randrange(99)}."),
            lambda: project.rows[id].update(speaker=rng.choice(["anna", "ben"])),
            lambda: setattr(project, "first_id", rng.randint(1, 2)),
            lambda: setattr(project, rng.choice(["size", "stride"]), rng.choice([61, 62])),
            lambda: setattr(self, "off", rng.choice([[], ["speech=null"], ["speaker=null"]])),
            lambda: os.utime(project.audio(id), (rng.randrange(99), rng.randrange(99))),
            lambda: self.hide(id),
            self.restore,
            self.move,
        ]
        rng.choice(edits)()

    def hide(self, id):
        self.project.audio(id).rename(self.project.folder / "hidden" / id)
        self.hidden.add(id)

    def restore(self):
        for id in self.hidden:
            (self.project.folder / "hidden" / id).rename(self.project.audio(id))
        self.hidden = set()

    def move(self):
        manifest = self.project.manifest
        self.project.manifest = manifest.parent.rename(f"{manifest.parent}+") / manifest.name

    def pay(self):
        """Count what the models have done since the last call, and fail if they had done it before."""
        project, done = self.project, self.project.work()
        for step, setting in (("speech", project.size), ("voice", project.stride)):
            for id in done.get(step, ()):
                work = step, setting, len(project.waves[id])
                assert work not in self.paid
                self.paid.add(work)

    def run(self, changes):
        """Interrupt it at that many changes of the dataset's folder."""

        def counting(function):
            def wrapper(location, *args, **kwargs):
                nonlocal changes
                changes -= "/runs/" not in location
                if changes < 0:
                    raise Interrupted
                return function(location, *args, **kwargs)

            return wrapper

        with self.monkeypatch.context() as patch, contextlib.suppress(Interrupted):
            for name in ("write_bytes", "move", "delete"):
                patch.setattr(storage, name, counting(getattr(storage, name)))
            self.project.prepare(settings=self.off, **self.options)
            self.pay()
        assert len(set(ids := open_dataset(self.project.out).read(["id"])["id"].to_pylist())) == len(ids)

    def play(self, runs):
        self.run(changes=1000)
        for _ in range(runs):
            self.edit(), self.edit()
            self.run(changes=self.rng.randrange(30))
        self.restore()
        table, files = self.outcome()
        self.pay()
        shutil.rmtree(self.project.out)
        self.paid.clear()
        fresh_table, fresh_files = self.outcome()
        pd.testing.assert_frame_equal(table, fresh_table)
        assert files == fresh_files

    def outcome(self):
        project = self.project
        project.prepare(**self.options)
        project.check()
        table = pd.read_parquet(project.out / "data").sort_values("id", ignore_index=True)
        return table, {path.name: path.read_bytes() for path in project.out.glob("pt/*")}


@pytest.mark.parametrize("seed", range(3))
def test_in_one_process(quick_project, monkeypatch, seed):
    """Here one batch is in flight at a time, so all that came before a commit must be kept."""
    use_tiny_tables(monkeypatch)
    history, add = History(quick_project, monkeypatch, seed), Journal.add
    monkeypatch.setattr(Journal, "add", lambda journal, commit: (add(journal, commit), history.pay()))
    history.play(runs=8)


def test_on_ray(project, monkeypatch):
    use_tiny_blocks(monkeypatch)
    use_tiny_tables(monkeypatch)
    History(project, monkeypatch, seed=7, pt="clips").play(runs=4)
