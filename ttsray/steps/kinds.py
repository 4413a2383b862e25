"""Every part that a recipe can name, by section and kind."""

from collections.abc import Mapping

from ttsray.steps import text
from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe
from ttsray.steps.segmenters.clips import WholeClips
from ttsray.steps.segmenters.slices import Slices
from ttsray.steps.speaker.voice import Voice
from ttsray.steps.speech.content import Content
from ttsray.steps.speech.melvq import MelVq
from ttsray.steps.speech.s3 import S3
from ttsray.steps.speech.units import Units
from ttsray.steps.step import Part, SpeakerIds

KINDS: dict[str, Mapping[str, type[Part]]] = {
    "audio": {"clips": WholeClips, "slices": Slices},
    "speaker": {"voice": Voice, "ids": SpeakerIds},
    "speech": {"s3": S3, "units": Units, "content": Content, "melvq": MelVq},
    "pitch": {"fcpe": Fcpe},
    "energy": {"rms": Energy},
    "text": text.KINDS,
}
