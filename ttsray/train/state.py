"""A position in the training data, and the JSON that users keep it in.

``BucketSampler`` writes version 1. ``SpeechLoader`` adds a part's ``fixed_steps`` and ``streaming``, under a version
of its own, so that a release that does not know them refuses the state.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError, model_validator

from ttsray.core.errors import UsageError
from ttsray.train.epochs import StepShape

_SAMPLER_VERSION, _LOADER_VERSION = 1, "loader-1"
_FOR_EARLIER_ROWS = (
    " If release 0.1.0 saved it, the dataset then had the rows that are now left out. "
    'Open each dataset with keep_flagged=True. Where you gave no split, also add split="all".'
)


class Streaming(BaseModel, frozen=True):
    shards_hash: str
    room_bytes: tuple[PositiveInt, ...]
    """For each streamed dataset."""


class EpochPart(BaseModel, frozen=True):
    """Steps of an epoch that were planned together."""

    ranks: PositiveInt
    max_tokens: PositiveInt | None
    batch_size: PositiveInt | None
    steps: NonNegativeInt
    fixed_steps: bool = False
    """Whether a whole epoch is brought to the same number of steps as every other."""
    streaming: Streaming | None = None

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.max_tokens is None) == (self.batch_size is None):
            raise ValueError("exactly one of max_tokens and batch_size must be set")
        return self

    @property
    def shape(self) -> StepShape:
        return StepShape(self.ranks, self.max_tokens, self.batch_size)

    def with_steps(self, steps: int) -> "EpochPart":
        return self.model_copy(update={"steps": steps})


@dataclass(frozen=True)
class Position:
    seed: int
    shuffle: bool
    epoch: int = 0
    done: tuple[EpochPart, ...] = ()

    @property
    def steps_done(self) -> int:
        return sum(part.steps for part in self.done)

    def at_epoch(self, epoch: int) -> "Position":
        return Position(self.seed, self.shuffle, epoch)


@dataclass(frozen=True)
class DataKey:
    """What a state knows of the data that it was saved for."""

    items: int
    lengths_hash: str
    groups_hash: str
    """Empty without weights."""


class _State(BaseModel):
    version: int | str
    items: int
    lengths_hash: str
    """With weights, a plus and their hash follow, so that a release that knows no weights refuses the state."""
    seed: int
    shuffle: bool
    epoch: int
    done: list[EpochPart]


def write_state(position: Position, data: DataKey) -> dict[str, Any]:
    is_loaders = any(part.fixed_steps or part.streaming for part in position.done)
    return _State(
        version=_LOADER_VERSION if is_loaders else _SAMPLER_VERSION,
        items=data.items,
        lengths_hash=f"{data.lengths_hash}+{data.groups_hash}" if data.groups_hash else data.lengths_hash,
        seed=position.seed,
        shuffle=position.shuffle,
        epoch=position.epoch,
        done=list(position.done),
    ).model_dump(mode="json", exclude_defaults=True)


def read_state(state: Mapping[str, Any], data: DataKey) -> Position:
    if not isinstance(state, Mapping) or "version" not in state:
        raise UsageError("This is not a sampler state. Give the dict that state_dict returned.")
    if state["version"] not in (_SAMPLER_VERSION, _LOADER_VERSION):
        raise UsageError(
            f"The sampler state has version {state['version']!r}, and this ttsray reads {_SAMPLER_VERSION} and "
            f"{_LOADER_VERSION!r}. Upgrade ttsray to load a newer state."
        )
    try:
        saved = _State.model_validate(dict(state))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(f"The sampler state is damaged: {where}: {problem['msg']}.") from error
    lengths_hash, _, groups_hash = saved.lengths_hash.partition("+")
    if (saved.items, lengths_hash) != (data.items, data.lengths_hash):
        difference = "their lengths differ" if saved.items == data.items else f"not {data.items:,}"
        advice = "Use the same rows and filters, or leave the state out and start a new epoch with set_epoch."
        if saved.items > data.items:
            advice += _FOR_EARLIER_ROWS
        raise UsageError(f"The sampler state was saved for other data ({saved.items:,} items, {difference}). {advice}")
    if groups_hash != data.groups_hash:
        raise UsageError(
            f"The sampler state was saved with {'other groups or' if groups_hash else 'no'} weights. "
            "Give the same, or leave the state out and start a new epoch with set_epoch."
        )
    return Position(saved.seed, saved.shuffle, saved.epoch, tuple(saved.done))
