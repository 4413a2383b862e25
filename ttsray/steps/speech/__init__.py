"""Steps that give what is said: tokens, units and features."""

from ttsray.steps.speech.content import Content
from ttsray.steps.speech.melvq import MelVq
from ttsray.steps.speech.s3 import S3
from ttsray.steps.speech.units import Units
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [Content, MelVq, S3, Units]
