"""Wake Ray Data's scheduler when a task has a result, and let it sleep otherwise.

Left alone it makes ten rounds a second. That takes a share of the driver's core for as long as a job runs, and a core
stands idle for two rounds after each task.
"""

import time
from typing import Any

import ray

from ttsray.execute import ray_private

ROUND_S = 0.002
"""What a round itself may still wait, which is time enough to fetch a result's size."""

_LONGEST_SLEEP_S = 0.5  # nothing announces a new node, or that the driver has taken a result
_LONGEST_PAUSE_S = 0.1
_GATHER_S_PER_TASK = 0.001  # on a large cluster some task has always ended, and a round should take in many


class Pace(ray_private.callback_class()):  # type: ignore[misc]
    def __init__(self) -> None:
        self._before: list[Any] = []
        self._pause_s = ROUND_S

    def before_execution_starts(self, executor: Any) -> None:
        ray_private.count_whole_cpus(executor)

    def on_execution_step(self, executor: Any) -> None:
        tasks = [task.get_waitable() for task in ray_private.running_tasks(executor)]
        is_stuck, self._before = tasks == self._before, tasks
        if tasks and not ray.wait(tasks, timeout=0, fetch_local=False)[0]:
            ray.wait(tasks, timeout=_LONGEST_SLEEP_S, fetch_local=False)
            self._pause_s = ROUND_S
        elif is_stuck:  # a result waits for room, or no task can start
            time.sleep(self._pause_s)
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
        time.sleep(min(len(tasks) * _GATHER_S_PER_TASK, _LONGEST_PAUSE_S))
