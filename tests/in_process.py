"""For tests of what a run decides: the local executor, as ``--in-process`` asks for it."""

from ray import cloudpickle

from ttsray.core import database, tasks
from ttsray.run.workers import Workers


class PicklingWorkers(Workers):
    """In this process, but the work of a large run must survive the trip to a worker."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options | {"in_process": True})

    def map(self, function, items, **options):
        if self.is_large:
            self.start()
            function, items = cloudpickle.loads(cloudpickle.dumps((function, list(items))))
        return super().map(function, items, **options)


def run_in_process(monkeypatch, report=False):
    """Every later run, also one that a command or a page starts. The report takes longer than all the rest."""
    monkeypatch.setattr("ttsray.run.prepare.Workers", PicklingWorkers)
    monkeypatch.setattr("ttsray.run.crashes.READ_PAUSES_S", (0, 0))
    if not report:
        skip_the_report(monkeypatch)


def skip_the_report(monkeypatch):
    monkeypatch.setattr("ttsray.run.run.write_report", lambda *_, **__: {})


def use_tiny_blocks(monkeypatch, spread=False):
    monkeypatch.setattr(tasks, "DRIVER_ROWS", 3 if spread else tasks.DRIVER_ROWS)
    monkeypatch.setattr(tasks, "BLOCK_ROWS", 7)


def use_tiny_tables(monkeypatch):
    """The database's tables go to files, and its results come in pieces. A run then takes half as long again."""
    monkeypatch.setattr(database, "GROUP_ROWS", 9)
