"""What training frameworks do to a loader, and how to notice them.

None of them tells a loader or a sampler that it is in charge, so the call stack is asked. The tests run the real
packages, and ``docs/training.md`` names the versions.
"""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from torch.utils.data import Sampler

from ttsray.core.errors import UsageError
from ttsray.train.arguments import find_rank

_NAMES = {
    "accelerate": "Accelerate",
    "lightning": "Lightning",
    "lightning_fabric": "Lightning",
    "pytorch_lightning": "Lightning",
    "transformers": "transformers' Trainer",
}
_TRAINER_NOTE = "SpeechLoader"


class OwnLoopSampler(Sampler[list[int]]):
    """A batch sampler for a loop that the user writes. It stops a framework that takes hold of it.

    A framework would deal the rank's batches among the ranks again, or never start a new epoch, or resume elsewhere.
    """

    def __init__(self, num_replicas: int | None, rank: int | None) -> None:
        self.num_replicas, self.rank = find_rank(num_replicas, rank)
        self._assumed_one_process = num_replicas is None and self.num_replicas == 1

    if not TYPE_CHECKING:  # mypy would accept any attribute

        def __getattr__(self, name: str) -> Any:
            """Frameworks look for the attributes of torch's ``BatchSampler`` before the first step."""
            self._refuse_frameworks()
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def _check_loop(self) -> None:
        self._refuse_frameworks()
        ranks = find_rank(None, None)[0] if self._assumed_one_process else 1
        if ranks > 1:
            raise UsageError(
                f"This {type(self).__name__} was made before torch.distributed started, so all {ranks} ranks would "
                "train on the same batches. Make it later, or use ttsray.train.SpeechLoader, which finds its rank."
            )

    def _refuse_frameworks(self) -> None:
        if framework := _NAMES.get(_caller().partition(".")[0]):
            raise UsageError(
                f"Under {framework}, a DataLoader with a {type(self).__name__} would lose or repeat rows. Replace "
                "both with ttsray.train.SpeechLoader, as in SpeechLoader(data, max_tokens=4000)."
            )


def is_accelerate_copying() -> bool:
    """Whether ``skip_first_batches`` is building a ``DataLoader`` from a loader's attributes."""
    return _caller() == "accelerate.data_loader"


def accelerate_mover() -> Callable[[Any], Any] | None:
    """Within ``Accelerator.prepare``, a function that puts a batch on the accelerator's device."""
    frame = _frame_in("accelerate.accelerator")
    if not frame or frame.f_code.co_name != "prepare_data_loader":
        return None
    from accelerate.utils import send_to_device

    accelerator, asked = frame.f_locals["self"], frame.f_locals.get("device_placement")
    if not (accelerator.device_placement if asked is None else asked):
        return None
    return functools.partial(send_to_device, device=accelerator.device, non_blocking=accelerator.non_blocking)


def batches_held_back() -> int:
    """Ray Train's ``prepare_data_loader`` takes each batch one step before the loop gets it."""
    return 1 if _caller() == "ray.train.torch.train_loop_utils" else 0


def is_fabric_counting() -> bool:
    """Lightning Fabric numbers epochs by the loops that this process has begun, so from 0 after a resume."""
    return bool(_frame_in("lightning.fabric.wrappers", "lightning_fabric.wrappers"))


def correct_lightning_epoch() -> None:
    """Before Lightning restores a checkpoint that it wrote on leaving an epoch, settle whether that epoch is over.

    Left to itself, it skips the rest of an epoch that ``max_steps`` or ``max_time`` cut short. And in a run that has
    ``max_steps``, it goes back into a finished epoch, and then skips the next.
    """
    loop = _lightning_fit_loop()
    if not getattr(loop, "_combined_loader_states_to_load", None):
        return
    epochs = loop.epoch_progress
    if epochs.current.processed < epochs.current.started:
        return
    if loop.epoch_loop.batch_progress.is_last_batch:
        loop._restarting = loop.epoch_loop.restarting = False
        loop._combined_loader_states_to_load = []
    else:
        for count in (epochs.total, epochs.current):
            count.processed = count.completed = count.started - 1
        loop.restarting = True


def correct_lightning_progress(steps_done: int) -> None:
    """While Lightning restores a checkpoint, set its count of the epoch's batches.

    It ends an epoch when that count reaches the loader's length. On another number of ranks the saved count is in
    other units, and the epoch would end with rows unseen.
    """
    if loop := _lightning_fit_loop():
        count = loop.epoch_loop.batch_progress.current
        count.increment_by(steps_done - count.ready)


def refuse_lightning_predict() -> None:
    """``Trainer.predict`` builds a ``DataLoader`` anew from its attributes, and a loader's do not describe it."""
    frame = _frame_in("lightning.pytorch.utilities.data", "pytorch_lightning.utilities.data")
    if frame and frame.f_code.co_name == "_dataloader_init_kwargs_resolve_sampler":
        raise UsageError(
            "Lightning's predict rebuilds every DataLoader, and cannot rebuild a SpeechLoader. "
            "Give it an iterator, as in trainer.predict(module, iter(loader))."
        )


def note_order_for_trainer(loader: object, order: Callable[[], dict[str, Any]]) -> None:
    """Put what decides the order of the batches into each checkpoint that transformers' ``Trainer`` writes."""
    if frame := _trainer_loop(loader):
        trainer = frame.f_locals["self"]
        trainer.state.stateful_callbacks[_TRAINER_NOTE] = _with_accumulation(order(), trainer)


def check_trainer_checkpoint(loader: object, order: Callable[[], dict[str, Any]]) -> None:
    """``Trainer`` resumes by counting steps, which lead to the same rows only if the order is the same."""
    frame = _trainer_loop(loader)
    if not frame or not frame.f_locals["resume_from_checkpoint"] or frame.f_locals["self"].args.ignore_data_skip:
        return
    path = Path(frame.f_locals["resume_from_checkpoint"], "trainer_state.json")
    if not path.is_file():  # a later checkpoint may have replaced it
        return
    saved = (json.loads(path.read_bytes()).get("stateful_callbacks") or {}).get(_TRAINER_NOTE, {})
    now = _with_accumulation(order(), frame.f_locals["self"])
    changes = [f"{name} was {was}, and is {now.get(name)}" for name, was in saved.items() if was != now.get(name)]
    if changes:
        raise UsageError(
            f"transformers' Trainer would repeat some rows and miss others after {path.parent}: {'; '.join(changes)}. "
            "Resume with the earlier settings, or start a new run from the checkpoint's weights."
        )


def _with_accumulation(order: dict[str, Any], trainer: Any) -> dict[str, Any]:
    return order | {"gradient_accumulation_steps": trainer.args.gradient_accumulation_steps}


def _trainer_loop(loader: object) -> FrameType | None:
    """While transformers' ``Trainer`` trains on this loader, and else None."""
    loops = (frame for frame in _frames() if frame.f_code.co_name == "_inner_training_loop")
    return next((frame for frame in loops if frame.f_locals.get("train_dataloader") is loader), None)


def _lightning_fit_loop() -> Any:
    """While it sets up its training loaders, and else None."""
    frame = _frame_in("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
    is_setting_up = frame and frame.f_code.co_name in ("setup_data", "_load_combined_loader_states")
    return frame.f_locals["self"] if frame and is_setting_up else None


def _caller() -> str:
    """The nearest module on the stack that is neither this package nor torch's."""
    names = (frame.f_globals.get("__name__") or "" for frame in _frames())
    return next((name for name in names if not name.startswith(("ttsray.train.", "torch."))), "")


def _frame_in(*modules: str) -> FrameType | None:
    return next((frame for frame in _frames() if frame.f_globals.get("__name__") in modules), None)


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame
