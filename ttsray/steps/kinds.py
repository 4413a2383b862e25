"""The built-in segmenters and steps, by the kind that a recipe names."""

from ttsray.steps.measures import Measures
from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe
from ttsray.steps.segmenters.clips import WholeClips
from ttsray.steps.segmenters.slices import Slices
from ttsray.steps.speaker.ids import SpeakerIds
from ttsray.steps.speaker.voice import Voice
from ttsray.steps.speech.content import Content
from ttsray.steps.speech.melvq import MelVq
from ttsray.steps.speech.s3 import S3
from ttsray.steps.speech.units import Units
from ttsray.steps.step import Part
from ttsray.steps.text import TOKENIZERS

_PARTS: list[type[Part]] = [WholeClips, Slices, Measures, Voice, SpeakerIds, S3, Units, Content, MelVq, Fcpe, Energy]
KINDS: dict[str, type[Part]] = {**{part.model_fields["kind"].default: part for part in _PARTS}, **TOKENIZERS}
