"""Check what both samplers are given."""

from numbers import Real
from typing import Any

import torch.distributed as dist

from ttsray.core.errors import UsageError


def whole_number(name: str, value: Any, minimum: int | None = None) -> int:
    is_number = isinstance(value, Real)
    if not is_number or value % 1 != 0 or (minimum is not None and value < minimum):
        raise UsageError(f"{name}={value!r} must be a whole number{'' if minimum is None else f', {minimum} or more'}.")
    return int(value)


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
