"""The built-in segmenters and steps, by the kind that a recipe names. Each folder lists its own."""

from ttsray.steps import matching, measures, prosody, quality, recognition, segmenters, speaker, speech, words
from ttsray.steps.step import Part
from ttsray.steps.text import TOKENIZERS, plain

_PARTS = [
    part
    for group in (segmenters, measures, quality, speaker, speech, prosody, recognition, matching, words, plain)
    for part in group.PARTS
]
KINDS: dict[str, type[Part]] = {**{part.model_fields["kind"].default: part for part in _PARTS}, **TOKENIZERS}
