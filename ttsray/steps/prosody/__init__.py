"""Steps that give pitch and energy."""

from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [Energy, Fcpe]
