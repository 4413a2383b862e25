"""Tasks without Ray: in one block, in many, and in many as workers would get them."""

from ray import cloudpickle

from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks, with_database

KINDS = ["one", "many", "pickled"]


class PickledTasks(Tasks):
    def map(self, function, items, *, spread=False):
        for item in items:
            call, item = cloudpickle.loads(cloudpickle.dumps((function, item)))
            yield cloudpickle.loads(cloudpickle.dumps(call(item)))

    def compare(self, function):
        return next(self.map(with_database, [function]))


def make_tasks(kind, folder):
    tasks = PickledTasks(Scratch(str(folder))) if kind == "pickled" else Tasks()
    if kind == "pickled":
        tasks.scratch.share()
    if kind != "one":
        tasks.block_rows = 3
    return tasks
