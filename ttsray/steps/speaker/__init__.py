"""Steps that give who speaks."""

from ttsray.steps.speaker.ids import SpeakerIds
from ttsray.steps.speaker.labels import SpeakerLabels
from ttsray.steps.speaker.voice import Voice
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [SpeakerIds, SpeakerLabels, Voice]
