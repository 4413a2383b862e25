"""Steps that find what was heard in a book or in subtitles."""

from ttsray.steps.matching.match import Match
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [Match]
