"""The step that lays a clip's text against its sound: each word's time, and how it was said."""

from ttsray.steps.step import Part
from ttsray.steps.words.skipped import SkippedSpeech
from ttsray.steps.words.step import Words

PARTS: list[type[Part]] = [Words, SkippedSpeech]
