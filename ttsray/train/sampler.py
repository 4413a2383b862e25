"""Batches of similar length for any number of ranks, resumable in the middle of an epoch."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError, model_validator
from torch.utils.data import Sampler

from ttsray.core.errors import UsageError
from ttsray.train.arguments import find_rank, flat_lengths, whole_number
from ttsray.train.draws import Groups
from ttsray.train.epochs import Course, Layout, make_plan, plan_rounds

STATE_VERSION = 1
_MAX_ITEMS = 2**32


class _Stretch(BaseModel):
    """Steps of an epoch that were taken with one layout."""

    ranks: PositiveInt
    max_tokens: PositiveInt | None
    batch_size: PositiveInt | None
    steps: NonNegativeInt

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.max_tokens is None) == (self.batch_size is None):
            raise ValueError("exactly one of max_tokens and batch_size must be set")
        return self

    @property
    def layout(self) -> Layout:
        return Layout(self.ranks, self.max_tokens, self.batch_size)


class _State(BaseModel):
    version: int
    items: int
    lengths_hash: str
    """With weights, a plus and their hash follow, so that a release that knows no weights refuses the state."""
    seed: int
    shuffle: bool
    epoch: int
    done: list[_Stretch]


class BucketSampler(Sampler[list[int]]):
    """A ``batch_sampler`` that gives every item once per epoch, and every rank the same number of batches.

    Give either ``max_tokens``, which bounds a batch's size times its longest item, or ``batch_size``. No batch is
    empty or over the limit. Only where those promises cannot all hold (fewer items than ranks, or batches of one item
    that do not divide among them) are the shortest items repeated, with a warning: see ``repeats``.

    ``groups`` numbers each item's group from 0, and ``weights`` gives each group's share of the summed lengths drawn.
    An epoch then sums to as much as all items do, and over the epochs a group's items take turns.
    """

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        max_tokens: int | None = None,
        *,
        batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
        shuffle: bool = True,
        groups: Sequence[int] | np.ndarray | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        if (max_tokens is None) == (batch_size is None):
            raise UsageError("Give exactly one of max_tokens and batch_size.")
        self.num_replicas, self.rank = find_rank(num_replicas, rank)
        self._layout = Layout(
            self.num_replicas,
            None if max_tokens is None else whole_number("max_tokens", max_tokens, 1),
            None if batch_size is None else whole_number("batch_size", batch_size, 1),
        )
        self._lengths = _compact(lengths)
        self._check_fit(self._layout)
        self._lengths_hash = hashlib.sha256(self._lengths.data).hexdigest()[:32]
        self._groups: Groups | None = None
        if weights is not None:
            if groups is None:
                raise UsageError("weights needs groups: each item's group, such as a MixedDataset's .groups.")
            self._groups = Groups(self._lengths, groups, weights)
        self._seed = whole_number("seed", seed)
        self._shuffle = bool(shuffle)
        self._epoch = 0
        self._earlier: list[_Stretch] = []  # this epoch's steps with other layouts
        self._first_step = 0
        self._plan: Course | None = None

    @property
    def epoch(self) -> int:
        return self._epoch

    @property
    def repeats(self) -> list[int]:
        """The extra copies of items in this epoch's plan, over all ranks. Empty whenever an exact plan exists."""
        return list(self._planned().repeats)

    def set_epoch(self, epoch: int) -> None:
        """Start another epoch. Naming the current one changes nothing, so a position that was just loaded is kept."""
        epoch = whole_number("epoch", epoch)
        if epoch != self._epoch:
            self._epoch, self._earlier, self._first_step, self._plan = epoch, [], 0, None

    def __len__(self) -> int:
        return len(self._planned()) - self._first_step

    def __iter__(self) -> Iterator[list[int]]:
        return self._planned().batches(self._first_step, self.rank)

    def state_dict(self, steps_done: int) -> dict[str, Any]:
        """The position after ``steps_done`` batches of the current loop, as JSON values. It is the same on all ranks.

        Count from where the loop began: the start of the epoch or, after ``load_state_dict``, the loaded position.
        The trainer does the counting because a DataLoader draws batches ahead of it.
        """
        steps_done = whole_number("steps_done", steps_done, 0)
        if steps_done > len(self):
            raise UsageError(
                f"steps_done={steps_done}, but this loop has only {len(self)} steps. "
                "Count the batches since the epoch began or, if a state was loaded in it, since then."
            )
        steps = self._first_step + steps_done
        return _State(
            version=STATE_VERSION,
            items=len(self._lengths),
            lengths_hash=f"{self._lengths_hash}+{self._groups.hash}" if self._groups else self._lengths_hash,
            seed=self._seed,
            shuffle=self._shuffle,
            epoch=self._epoch,
            done=[*self._earlier, _Stretch(**self._layout._asdict(), steps=steps)] if steps else self._earlier,
        ).model_dump()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved position, and take over its epoch and seed. The ranks and the batch limit may differ."""
        saved = self._parse(state)
        earlier, first_step = saved.done, 0
        if earlier and earlier[-1].layout == self._layout:
            earlier, first_step = earlier[:-1], earlier[-1].steps
        plan = self._replay(saved.seed if saved.shuffle else None, saved.epoch, earlier)
        _check_steps(first_step, plan)
        self._seed, self._shuffle, self._epoch = saved.seed, saved.shuffle, saved.epoch
        self._earlier, self._first_step, self._plan = earlier, first_step, plan

    def _parse(self, state: Mapping[str, Any]) -> _State:
        if not isinstance(state, Mapping) or "version" not in state:
            raise UsageError("This is not a sampler state. Give the dict that BucketSampler.state_dict returned.")
        if state["version"] != STATE_VERSION:
            raise UsageError(
                f"The sampler state has version {state['version']!r}, and this ttsray reads version {STATE_VERSION}. "
                "Upgrade ttsray to load a newer state."
            )
        try:
            saved = _State.model_validate(dict(state))
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise UsageError(f"The sampler state is damaged: {where}: {problem['msg']}.") from error
        lengths_hash, _, groups_hash = saved.lengths_hash.partition("+")
        if (saved.items, lengths_hash) != (len(self._lengths), self._lengths_hash):
            difference = "their lengths differ" if saved.items == len(self._lengths) else f"not {len(self._lengths):,}"
            raise UsageError(
                f"The sampler state was saved for other data ({saved.items:,} items, {difference}). "
                "Use the same rows and filters, or leave the state out and start a new epoch with set_epoch."
            )
        if groups_hash != (self._groups.hash if self._groups else ""):
            raise UsageError(
                f"The sampler state was saved with {'other groups or' if groups_hash else 'no'} weights. "
                "Give the same, or leave the state out and start a new epoch with set_epoch."
            )
        for stretch in saved.done:
            self._check_fit(stretch.layout)
        return saved

    def _check_fit(self, layout: Layout) -> None:
        longest = int(self._lengths.argmax())
        if not layout.capacity(length := int(self._lengths[longest])):
            count = np.count_nonzero(self._lengths > (layout.max_tokens or 0))
            raise UsageError(
                f"Item {longest} has length {length}, more than max_tokens={layout.max_tokens} (items that are too "
                f"long: {count:,}). Raise max_tokens to {length}, or filter them out."
            )

    def _planned(self) -> Course:
        if self._plan is None:
            self._plan = self._replay(self._seed if self._shuffle else None, self._epoch, [])
        return self._plan

    def _replay(self, seed: int | None, epoch: int, earlier: list[_Stretch]) -> Course:
        """Plan each earlier stretch again to learn what it left, and then plan that for the present layout."""
        draws = self._groups.draw(seed, epoch) if self._groups else None
        lengths = self._lengths[draws.items] if draws else self._lengths

        def plan_for(items: np.ndarray | None, layout: Layout, number: int) -> Course:
            name = None if seed is None else f"{seed} {epoch} {number}"
            if not draws:
                return Course([make_plan(lengths, items, layout, name)])
            return Course(plan_rounds(lengths, draws.rounds(items, lengths, layout), layout, name), draws.items)

        items = None
        for number, stretch in enumerate(earlier):
            plan = plan_for(items, stretch.layout, number)
            _check_steps(stretch.steps, plan)
            items = plan.unseen(stretch.steps)
            del plan
        plan = plan_for(items, self._layout, len(earlier))
        if plan.repeats:
            warnings.warn(
                f"{len(lengths if items is None else items):,} items cannot give {self.num_replicas} ranks the same "
                f"number of batches, so this epoch has {len(plan.repeats)} repeats of the shortest. "
                "See sampler.repeats.",
                stacklevel=4,
            )
        return plan


def _check_steps(steps: int, plan: Course) -> None:
    if steps > len(plan):
        raise UsageError(f"The sampler state is damaged: it has done {steps} steps out of {len(plan)}.")


def _compact(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """A copy in the smallest type that holds the lengths: the same bytes however they were given."""
    array = flat_lengths(lengths)
    if not 0 < len(array) <= _MAX_ITEMS:
        raise UsageError(f"lengths has {len(array):,} items. Give between 1 and {_MAX_ITEMS:,}.")
    wrong = array < 0
    if array.dtype.kind == "f":
        wrong |= ~np.isfinite(array) | (array != np.floor(array))
    if wrong.any():
        item = int(wrong.argmax())
        raise UsageError(f"Item {item} has length {array[item]}. Give whole numbers of tokens or frames, 0 or more.")
    return array.astype(np.min_scalar_type(int(array.max())).newbyteorder("<"))
