"""What a trainer needs to read a prepared dataset. It imports neither Ray nor a step."""

from ttsray.train.chatterbox import ChatterboxCollator
from ttsray.train.conditioner import LUTConditioner
from ttsray.train.dataset import SpeechDataset
from ttsray.train.loader import SpeechLoader
from ttsray.train.mix import MixedDataset
from ttsray.train.rvc.dataset import RVCCollator, RVCDataset
from ttsray.train.sampler import BucketSampler
from ttsray.train.ttts import CLVPCollator
from ttsray.train.vits_sampler import DistributedBucketSampler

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
