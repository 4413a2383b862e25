"""What a trainer needs to read a prepared dataset. It imports neither Ray nor a step."""

import importlib
from typing import TYPE_CHECKING, Any

from ttsray.train.conditioner import LUTConditioner
from ttsray.train.dataset import SpeechDataset
from ttsray.train.loader import SpeechLoader
from ttsray.train.mix import MixedDataset
from ttsray.train.sampler import BucketSampler
from ttsray.train.vits_sampler import DistributedBucketSampler

if TYPE_CHECKING:
    from ttsray.targets.chatterbox import ChatterboxCollator
    from ttsray.targets.rvc.dataset import RVCCollator, RVCDataset
    from ttsray.targets.ttts import CLVPCollator

__all__ = [
    "BucketSampler",
    "CLVPCollator",
    "ChatterboxCollator",
    "DistributedBucketSampler",
    "LUTConditioner",
    "MixedDataset",
    "RVCCollator",
    "RVCDataset",
    "SpeechDataset",
    "SpeechLoader",
]

_TARGETS = {
    "ChatterboxCollator": "chatterbox",
    "CLVPCollator": "ttts",
    "RVCCollator": "rvc.dataset",
    "RVCDataset": "rvc.dataset",
}


def __getattr__(name: str) -> Any:
    """A trainer's own classes are built on this package, so they are imported after it."""
    if name not in _TARGETS:
        raise AttributeError(f"module 'ttsray.train' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ttsray.targets.{_TARGETS[name]}"), name)
