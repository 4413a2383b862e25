"""Check the numbers that datasets and samplers are given."""

from numbers import Real
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import Dataset

from ttsray.core.errors import UsageError


def whole_number(name: str, value: Any, minimum: int | None = None) -> int:
    if isinstance(value, torch.Tensor | np.ndarray) and value.ndim == 0:
        value = value.item()
    is_whole = isinstance(value, Real) and value % 1 == 0
    if not is_whole or (minimum is not None and value < minimum):
        least = "" if minimum is None else f", {minimum} or more"
        raise UsageError(f"{name}={value!r} must be a whole number{least}.")
    return int(value)


def check_index(index: Any, size: int) -> int:
    """As a number from 0 up."""
    if isinstance(index, list):
        raise UsageError("An index is one number, not a list. Give the DataLoader its sampler as batch_sampler=.")
    number = whole_number("index", index)
    if not -size <= number < size:
        raise IndexError(f"There is no item {number}: the dataset has {size:,}.")
    return number % size


def flat_lengths(lengths: Any) -> np.ndarray:
    problem = UsageError("lengths must be a flat sequence of numbers, such as a SpeechDataset's .lengths.")
    if isinstance(lengths, Dataset):  # NumPy would load every item
        raise problem
    try:
        array = np.asarray(lengths.cpu() if isinstance(lengths, torch.Tensor) else lengths)
    except ValueError as error:
        raise problem from error
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise problem
    return array


def find_rank(num_replicas: int | None, rank: int | None) -> tuple[int, int]:
    """The number of ranks and this process's rank: as given, else from ``torch.distributed``, else one process."""
    distributed = dist.is_available() and dist.is_initialized()
    if num_replicas is None:
        num_replicas = dist.get_world_size() if distributed else 1
    num_replicas = whole_number("num_replicas", num_replicas, 1)
    if rank is None:
        if num_replicas > 1 and not distributed:
            raise UsageError(f"num_replicas={num_replicas} needs a rank. Give one, or start torch.distributed first.")
        rank = dist.get_rank() if num_replicas > 1 else 0
    rank = whole_number("rank", rank, 0)
    if rank >= num_replicas:
        raise UsageError(f"rank={rank} must be less than num_replicas={num_replicas}.")
    return num_replicas, rank
