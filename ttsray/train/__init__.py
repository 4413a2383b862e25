"""What a trainer needs to read a prepared dataset. It imports neither Ray nor an encoder."""

from ttsray.targets.rvc.dataset import RVCCollator, RVCDataset
from ttsray.train.collate import ChatterboxCollator, CLVPCollator
from ttsray.train.conditioner import LUTConditioner
from ttsray.train.dataset import SpeechDataset
from ttsray.train.sampler import BucketSampler
from ttsray.train.vits_sampler import DistributedBucketSampler

__all__ = [
    "BucketSampler",
    "CLVPCollator",
    "ChatterboxCollator",
    "DistributedBucketSampler",
    "LUTConditioner",
    "RVCCollator",
    "RVCDataset",
    "SpeechDataset",
]
