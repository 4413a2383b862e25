"""Turn a rank's planned steps into batches, in this process or in workers."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from ttsray.train import batch_context
from ttsray.train.batch_context import BatchContext
from ttsray.train.epochs import BatchSchedule
from ttsray.train.streaming.fetcher import Fetcher
from ttsray.train.streaming.rows import StreamedRows
from ttsray.train.streaming.window import OpenWindow


class _Request(NamedTuple):
    epoch: int
    seed: int
    indices: list[int]


@dataclass
class _Batches(Dataset[Any]):
    dataset: Any
    windows: dict[str, OpenWindow]

    def __getitem__(self, request: _Request) -> list[Any]:
        if get_worker_info():  # so that a collator's dropout is the same after a resume, whichever worker draws it
            torch.default_generator.manual_seed(request.seed)
        before = batch_context.CURRENT.set(BatchContext(request.epoch, self.windows))
        try:
            return [self.dataset[index] for index in request.indices]
        finally:
            batch_context.CURRENT.reset(before)


@dataclass
class _Requests:
    """A sampler whose content can be replaced, for workers that outlast an epoch."""

    pending: Iterable[_Request] = ()

    def __iter__(self) -> Iterator[_Request]:
        return iter(self.pending)


class ScheduleReader:
    def __init__(
        self, dataset: Any, streamed: Sequence[StreamedRows], collate: Callable[[list[Any]], Any], **options: Any
    ) -> None:
        """``options`` are a ``DataLoader``'s."""
        self.dataset, self.collate, self.options = dataset, collate, options
        self._streamed = streamed
        if streamed:
            options["persistent_workers"] = False  # workers are given their window when they start
        self._idle: DataLoader[Any] | None = None
        self._loader({})  # torch checks the options

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": None}

    def read(
        self, schedule: BatchSchedule, first_step: int, rank: int, epoch: int, seed: int
    ) -> Generator[Any, None, None]:
        """``seed`` is for the workers' random numbers. The training loop's own are left alone."""
        step_seeds = itertools.count(seed + first_step)
        rounds = _by_windows(schedule, first_step)
        fetchers = [Fetcher(rows) for rows in self._streamed]
        try:
            for number, (current, done) in enumerate(rounds):
                windows = self._open_windows(fetchers, [coming for coming, _ in rounds[number:]])
                requests = (_Request(epoch, next(step_seeds), indices) for indices in current.batches(done, rank))
                for batch in self._load(requests, windows, seed + first_step + number):
                    yield batch
                    for fetcher in fetchers:  # only now, so that the first batch waits for one window alone
                        fetcher.fetch_ahead()
        finally:
            for fetcher in fetchers:
                fetcher.close()

    def _open_windows(self, fetchers: Sequence[Fetcher], rounds: Sequence[BatchSchedule]) -> dict[str, OpenWindow]:
        """Each streamed dataset's window for the first of these rounds."""
        opened = {}
        for place, (rows, fetcher) in enumerate(zip(self._streamed, fetchers, strict=True)):
            window, *later = [coming.plans[0].windows[place] for coming in rounds]
            if window:
                opened[rows.token] = fetcher.move_to(window, later)
        return opened

    def _load(self, requests: Iterable[_Request], windows: dict[str, OpenWindow], seed: int) -> Iterator[Any]:
        loader = self._loader(windows) if self._idle is None else self._idle
        self._idle = None  # two passes at once must not share workers
        assert isinstance(loader.sampler, _Requests) and loader.generator
        loader.sampler.pending = requests
        loader.generator.manual_seed(seed)
        try:
            yield from loader
        finally:
            self._idle = loader if loader.persistent_workers else None

    def _loader(self, windows: dict[str, OpenWindow]) -> DataLoader[Any]:
        return DataLoader(
            _Batches(self.dataset, windows),
            batch_size=None,
            sampler=_Requests(),
            collate_fn=self.collate,
            generator=torch.Generator(),
            **self.options,
        )


def _by_windows(schedule: BatchSchedule, first_step: int) -> list[tuple[BatchSchedule, int]]:
    """The unfinished runs of plans that read the same windows, each with the steps that it has done."""
    unfinished = [(plan, done) for plan, done in schedule.progress(first_step) if done < len(plan.steps)]
    rounds = []
    for _, run in itertools.groupby(unfinished, lambda pair: pair[0].windows):
        plans, steps_done = zip(*run, strict=True)
        rounds.append((replace(schedule, plans=list(plans)), steps_done[0]))
    return rounds
