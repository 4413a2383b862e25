"""The built-in segmenters."""

from ttsray.steps.segmenters.clips import WholeClips
from ttsray.steps.segmenters.slices import Slices
from ttsray.steps.segmenters.speech import Speech
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [WholeClips, Slices, Speech]
