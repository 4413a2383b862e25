"""Steps that give what is said: tokens, units and features."""

from ttsray.steps.speech.content import Content
from ttsray.steps.speech.melvq import MelVq
from ttsray.steps.speech.mimi import Mimi
from ttsray.steps.speech.qwen3 import Qwen3
from ttsray.steps.speech.s3 import S3
from ttsray.steps.speech.snac import Snac
from ttsray.steps.speech.units import Units
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [Content, MelVq, Mimi, Qwen3, S3, Snac, Units]
