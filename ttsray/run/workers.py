"""Where a run's work is done: in this process, or on Ray, which is started only once the work turns out to need it."""

import contextlib
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks, with_database
from ttsray.run import loaded
from ttsray.run.noise import no_native_noise
from ttsray.run.progress import Progress
from ttsray.run.ray import cluster
from ttsray.store.workspace import RUNS

_LIGHT_AUDIO_S = 2 * 3600  # one core decodes as much in about the time that Ray takes to start
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def not_shared(scratch: str) -> UsageError:
    out = scratch.partition(f"/{RUNS}/")[0]
    return UsageError(f"The workers cannot see {out}. Put it on storage that all nodes share, or for a dataset on S3.")


class Workers(Tasks):
    def __init__(
        self,
        out: str | None,
        address: str | None,
        progress: Progress,
        *,
        writes: bool = False,
        in_process: bool = False,
    ) -> None:
        """``out`` is the dataset, the one place that all nodes are known to see. ``writes`` is for a real run."""
        self.on_cluster = not in_process and (cluster.is_running() or cluster.cluster_address(address) is not None)
        """Whether Ray is someone else's. Nodes may then come and go."""
        run = uuid.uuid4().hex[:12]
        self._in_out = out is not None and (self.on_cluster or (writes and not storage.is_remote(out)))
        super().__init__(Scratch(f"{out}/{RUNS}/{run}" if self._in_out else f"{tempfile.gettempdir()}/ttsray-{run}"))
        self._can_spread = self._in_out or not self.on_cluster
        self._out, self.writes, self._address, self._progress = out, writes, address, progress
        self._in_process, self._prefers_here = in_process, False
        self.notice = progress.notice
        self._status = ""
        self._stack, self._started = contextlib.ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self._stack.__exit__(*error)
        finally:
            if self._in_process:
                loaded.forget()
            if self.scratch.is_shared or not storage.is_remote(self.scratch.folder):
                storage.delete_folder(self.scratch.folder)

    def status(self, text: str) -> None:
        self._status = text
        self._progress.status(text)

    def prefer_this_process(self) -> None:
        """From now on, do small work here, unless the run was given a Ray. Call it before taking the dataset's lock.

        A clip that crashes its decoder ends this process, and only Ray can single it out. Such a run leaves its
        scratch folder in the dataset, so the run that finds one there takes Ray.
        """
        if self.on_cluster or self._address or not self._in_out:
            return
        self._prefers_here = not any(storage.list_names(f"{self._out}/{RUNS}"))

    def stays_here(self, audio_s: float = 0) -> bool:
        """Whether costly work, on so much audio, is done in this process."""
        is_small = not self.is_large and audio_s <= _LIGHT_AUDIO_S
        return self._in_process or (self._prefers_here and is_small and not self._started)

    def working_here(self) -> contextlib.AbstractContextManager[None]:
        """Around work that a worker would otherwise do. Someone who debugs sees all that native code prints."""
        return contextlib.nullcontext() if self._in_process else no_native_noise()

    def start(self) -> None:
        if self._started or (self._in_process and not self.is_large):
            return
        self.scratch.share()
        if self._in_process:
            return
        self._progress.status("Connecting to Ray" if self.on_cluster else "Starting Ray")
        self._stack.enter_context(cluster.connect(self._address))
        self._started = True
        from ttsray.run.ray import tasks

        if self.on_cluster and not tasks.all_nodes_see(self.scratch.folder):
            raise not_shared(self.scratch.folder)
        if self._status:
            self._progress.status(self._status)
            self._status = ""

    def map(
        self, function: Callable[[_In], _Out], items: Iterable[_In], *, spread: bool = False, **resources: Any
    ) -> Iterator[_Out]:
        """Only a real run starts Ray for few rows."""
        items = list(items)
        if not (items and self._can_spread and (self.is_large or (spread and self.writes))):
            yield from map(function, items)
        elif self.stays_here():
            yield from self._map_here(function, items)
        else:
            self.start()
            from ttsray.run.ray import tasks

            tasks.wait_for("CPU", self.notice)
            yield from tasks.map_in_order(function, items, self.scratch.folder, **resources)

    def compare(self, function: Callable[[Database], _Out]) -> _Out:
        (result,) = self.map(with_database, [function])
        return result

    def _map_here(self, function: Callable[[_In], _Out], items: list[_In]) -> Iterator[_Out]:
        if self.is_large:
            self.start()
        for item in items:
            with self.working_here():
                result = function(item)
            yield result
