"""The one thing to hand to a training loop or a framework."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, DistributedSampler

from ttsray.core.errors import UsageError
from ttsray.train import frameworks
from ttsray.train.arguments import find_rank, whole_number
from ttsray.train.passes import Passes
from ttsray.train.planner import EpochPlanner
from ttsray.train.reading import ScheduleReader
from ttsray.train.state import Position


class SpeechLoader(DataLoader[Any]):
    """Batches of similar length: each row once an epoch, and the same number of steps on every rank and in every epoch.

    The options up to ``weights`` are those of ``BucketSampler``, and the rest those of a ``DataLoader``. ``groups`` and
    ``collate_fn`` default to the dataset's own. A finished pass moves the loader to the next epoch.

    It is a ``DataLoader`` so that frameworks take it for one. The batches come from another, inside.
    """

    use_stateful_dataloader = True  # Accelerate then keeps state_dict() in its checkpoints

    def __init__(
        self,
        dataset: Any,
        max_tokens: int | None = None,
        *,
        batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
        shuffle: bool = True,
        groups: Sequence[int] | np.ndarray | None = None,
        weights: Sequence[float] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
    ) -> None:
        if not hasattr(dataset, "lengths") or not (collate_fn or hasattr(dataset, "collate")):
            raise UsageError(
                f"SpeechLoader takes a SpeechDataset, a MixedDataset or an RVCDataset, not a {type(dataset).__name__}."
            )
        if num_replicas is not None and rank is not None:
            find_rank(num_replicas, rank)
        streamed = getattr(dataset, "_streamed", [])
        planner = EpochPlanner(
            dataset.lengths,
            max_tokens,
            batch_size,
            getattr(dataset, "groups", None) if groups is None else groups,
            weights,
            fixed_steps=True,
            streamed=[rows.shards(first_item) for first_item, rows in streamed],
        )
        reader = ScheduleReader(
            dataset,
            [rows for _, rows in streamed],
            collate_fn or dataset.collate,
            num_workers=whole_number("num_workers", num_workers, 0),
            pin_memory=pin_memory,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
        )
        self._passes = Passes(planner, reader, Position(whole_number("seed", seed), bool(shuffle)), num_replicas, rank)
        steps = _Steps(self._passes)
        super().__init__(dataset, batch_sampler=steps, collate_fn=steps.take, worker_init_fn=worker_init_fn)
        vars(self)["sampler"] = _EpochSetter(self._passes)
        # Ray Train's and Fabric's wrappers copy a loader's attributes, and have none of its methods.
        vars(self).update(
            {name: getattr(self._passes, name) for name in ("set_epoch", "state_dict", "load_state_dict")}
        )

    @property
    def epoch(self) -> int:
        return self._passes.epoch

    def set_epoch(self, epoch: int) -> None:
        """Go to another epoch. Naming the current one keeps a position that was just loaded."""
        self._passes.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches that were handed over, as JSON values. It is the same on all ranks."""
        return self._passes.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a position that a loader or a ``BucketSampler`` saved, with any ranks and batch limit."""
        self._passes.load_state_dict(state)

    def __len__(self) -> int:
        """The steps of a whole epoch, also after a state was loaded."""
        frameworks.correct_lightning_epoch()  # it asks for the length just before it loads a state
        frameworks.check_trainer_checkpoint(self, self._passes.order)
        return self._passes.steps_per_epoch()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Nothing happens before the first batch is asked for: Lightning sets the epoch after it has an iterator."""
        self._passes.reader.options["worker_init_fn"] = self.worker_init_fn  # Lightning may have set its own
        frameworks.note_order_for_trainer(self, self._passes.order)
        return self._passes.run(held_back=frameworks.batches_held_back())

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks this in ``prepare``, and then leaves the loader as it is."""
        self._passes.to_device = frameworks.accelerate_mover() or self._passes.to_device
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    @property
    def num_workers(self) -> int:
        """A copy made by ``skip_first_batches`` must have none, since ``_Steps`` works in this process."""
        return 0 if frameworks.is_accelerate_copying() else int(self._passes.reader.options["num_workers"])

    @num_workers.setter
    def num_workers(self, count: int) -> None:
        if "sampler" in vars(self):  # before that, it is DataLoader.__init__ that sets it
            self._passes.reader.options["num_workers"] = count


class _EpochSetter(DistributedSampler[int]):
    """Lightning and Ray Train leave a loader alone if its sampler is of this class. Lightning sets the epoch here."""

    def __init__(self, passes: Passes) -> None:
        self._passes = passes

    def set_epoch(self, epoch: int) -> None:
        if not frameworks.is_fabric_counting():
            self._passes.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._passes.reader.dataset)

    def __iter__(self) -> Iterator[int]:
        raise UsageError("A SpeechLoader's sampler gives no indices. Loop over the loader, or use a BucketSampler.")


class _Steps:
    """The ``batch_sampler`` and ``collate_fn`` of the copy that Accelerate's ``skip_first_batches`` makes of a loader.

    Each step is an empty batch, so skipping reads nothing. The first that is collated begins a pass at that step, and
    the copy then hands over that pass's batches. So the loader goes on counting, fetching ahead and moving batches.
    """

    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self._step = self._expected_step = 0
        self._batches: Iterator[Any] | None = None

    @property
    def batch_size(self) -> int:
        """There is none. Lightning asks for it when it is about to rebuild a loader."""
        frameworks.refuse_lightning_predict()
        raise AttributeError("The batches of a SpeechLoader have no one size.")

    def set_epoch(self, epoch: int) -> None:
        self._passes.set_epoch(epoch)

    def __len__(self) -> int:
        return self._passes.steps_with_those_done()

    def __iter__(self) -> Iterator[list[int]]:
        self._passes.begin()
        try:
            for step in range(len(self) + 1):  # the last lets the pass end
                self._step = step
                yield []
        finally:
            self._batches = None

    def take(self, items: list[Any]) -> Any:
        if items:
            return self._passes.reader.collate(items)
        if self._batches is None:
            self._batches, self._expected_step = self._passes.run(self._step), self._step
        if self._step != self._expected_step:
            raise UsageError("Something deals a SpeechLoader's batches among the ranks again. Use the loader itself.")
        self._expected_step += 1
        return next(self._batches)
