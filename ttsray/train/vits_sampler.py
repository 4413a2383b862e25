"""The bucket sampler of the VITS and RVC trainers, batch for batch."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ttsray.core.errors import UsageError
from ttsray.train.arguments import flat_lengths, whole_number
from ttsray.train.frameworks import OwnLoopSampler


class DistributedBucketSampler(OwnLoopSampler):
    """A drop-in for those trainers' class of this name. ``dataset`` needs only ``lengths``.

    A bucket holds the lengths above one boundary, up to and including the next. Items outside all buckets are dropped,
    and each bucket is filled up with repeats to a whole number of steps. A warning gives both counts, as do
    ``num_dropped`` and ``num_repeated``. ``BucketSampler`` does neither.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        boundaries: Sequence[float],
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
    ) -> None:
        super().__init__(num_replicas, rank)
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.boundaries = list(boundaries)
        self.shuffle = shuffle
        self.epoch = 0
        if len(self.boundaries) < 2 or (np.diff(self.boundaries) < 0).any():
            raise UsageError(f"boundaries={self.boundaries} must be two or more lengths, in ascending order.")
        if not hasattr(dataset, "lengths"):
            raise UsageError(f"A {type(dataset).__name__} has no .lengths. Give a dataset with one length per item.")
        lengths = flat_lengths(dataset.lengths)
        numbers = np.searchsorted(self.boundaries, lengths)
        buckets = (np.flatnonzero(numbers == number) for number in range(1, len(self.boundaries)))
        self.buckets = [bucket for bucket in buckets if len(bucket)]
        span = f"above {self.boundaries[0]} and up to {self.boundaries[-1]}"
        if not self.buckets:
            found = f"Lengths run from {lengths.min()} to {lengths.max()}" if len(lengths) else "The dataset is empty"
            raise UsageError(f"No item has a length {span}. {found}: give boundaries that cover some items.")
        step = self.num_replicas * self.batch_size
        self.num_samples_per_bucket = [len(bucket) + -len(bucket) % step for bucket in self.buckets]
        self.total_size = sum(self.num_samples_per_bucket)
        self.num_samples = self.total_size // self.num_replicas
        kept = sum(map(len, self.buckets))
        self.num_dropped, self.num_repeated = len(lengths) - kept, self.total_size - kept
        if self.num_dropped or self.num_repeated:
            warnings.warn(
                f"The boundaries drop {self.num_dropped} of {len(lengths)} items (they keep lengths {span}), and "
                f"filling the buckets repeats {self.num_repeated} in each epoch.",
                stacklevel=2,
            )

    def set_epoch(self, epoch: int) -> None:
        self.epoch = whole_number("epoch", epoch)

    def __len__(self) -> int:
        self._refuse_frameworks()
        return self.num_samples // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        self._check_loop()
        generator = torch.Generator().manual_seed(self.epoch)

        def permute(rows: np.ndarray) -> np.ndarray:
            return rows[torch.randperm(len(rows), generator=generator, device="cpu").numpy()] if self.shuffle else rows

        shares = [
            np.resize(permute(bucket), size)[self.rank :: self.num_replicas]
            for bucket, size in zip(self.buckets, self.num_samples_per_bucket, strict=True)
        ]
        return (batch.tolist() for batch in permute(np.concatenate(shares).reshape(-1, self.batch_size)))
