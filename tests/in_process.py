"""Ray Data's part played in this process, for tests of what a run decides. They then take milliseconds."""

import contextlib
import pickle
from types import SimpleNamespace

import pyarrow as pa

from ttsray.core import tasks
from ttsray.execute import pipeline, workers
from ttsray.execute.pool import Pool


class Dataset:
    def __init__(self, blocks):
        self.blocks = blocks
        self.context = SimpleNamespace(execution_options=SimpleNamespace(resource_limits=SimpleNamespace(copy=dict)))

    def map_batches(self, function, *, batch_size, fn_args=(), fn_constructor_args=None, **_):
        function = function(*fn_constructor_args) if fn_constructor_args else function
        arguments = pickle.loads(pickle.dumps(fn_args))
        return Dataset(function(block, *arguments) for block in _gathered(self.blocks, batch_size or 1))


def _gathered(blocks, rows):
    waiting = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= rows:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def run_in_process(monkeypatch):
    def read(self, items):
        return Dataset(workers.pack(*item) for item in enumerate(items))

    def each(self, function, items, **_):
        if self.is_large:
            self.start()
            function, items = workers.unpack(workers.pack(0, (function, list(items))))[0][1]
        return map(function, list(items))

    monkeypatch.setattr(workers.Workers, "start", lambda self: self.scratch.share())
    monkeypatch.setattr(workers.Workers, "map", each)
    monkeypatch.setattr(
        workers.Workers, "compare", lambda self, function: next(self.map(tasks.with_database, [function]))
    )
    monkeypatch.setattr(workers.Workers, "read", read)
    monkeypatch.setattr(workers.Workers, "results", lambda self, dataset: dataset.blocks)
    monkeypatch.setattr("ttsray.execute.run.write_report", lambda *_, **__: {})
    monkeypatch.setattr(pipeline, "choose_pool", lambda *_: Pool(1, 1))
    monkeypatch.setattr(pipeline.ray_output, "no_native_noise", contextlib.nullcontext)
    monkeypatch.setattr("ttsray.execute.stages.keep_freed_memory", lambda: None)
    monkeypatch.setattr("ttsray.execute.crashes.READ_PAUSES_S", (0, 0))


def use_tiny_partitions(monkeypatch, spread=False):
    monkeypatch.setattr(tasks, "DRIVER_ROWS", 3 if spread else tasks.DRIVER_ROWS)
    monkeypatch.setattr(tasks, "PARTITION_ROWS", 6)
    monkeypatch.setattr(tasks, "BLOCK_ROWS", 7)
