"""Every part that a recipe can name, by section and kind."""

from collections.abc import Mapping

from ttsray import text
from ttsray.audio.clips import WholeClips
from ttsray.audio.slices import Slices
from ttsray.core.parts import Part, SpeakerIds
from ttsray.encoders.content import Content
from ttsray.encoders.energy import Energy
from ttsray.encoders.melvq import MelVq
from ttsray.encoders.pitch import Fcpe
from ttsray.encoders.s3 import S3
from ttsray.encoders.units import Units
from ttsray.encoders.voice import Voice

KINDS: dict[str, Mapping[str, type[Part]]] = {
    "audio": {"clips": WholeClips, "slices": Slices},
    "speaker": {"voice": Voice, "ids": SpeakerIds},
    "speech": {"s3": S3, "units": Units, "content": Content, "melvq": MelVq},
    "pitch": {"fcpe": Fcpe},
    "energy": {"rms": Energy},
    "text": text.KINDS,
}
