"""What the readers of all formats share."""

import re
from typing import NamedTuple

_TIME = r"(?:\d{1,4}[ \t]*[:：.,，．。][ \t]*){1,3}\d{1,6}"
TIMING = re.compile(rf"^[ \t]*(?:\d+[ \t]+(?=\d))?\[?({_TIME})[ \t]*[-–—]{{1,3}} ?>[ \t]*({_TIME})(.*)", re.MULTILINE)
"""A cue's start, its end, and the rest of that line."""


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str
    speaker: str | None


class BadFormatError(Exception):
    """Its message goes on after the file's name, as "is not valid JSON" does."""
