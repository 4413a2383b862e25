"""ASS, MicroDVD, MPL2, SAMI and TTML, through pysubs2.

SRT and VTT do not come here: pysubs2 drops VTT's voices, and stops at the loose times that people write.
"""

import re
from xml.etree import ElementTree

from ttsray.text.files.cue import BadFormatError, Cue

FORMATS = {".ass": "ass", ".ssa": "ssa", ".sub": "microdvd", ".mpl": "mpl2", ".smi": "sami", ".sami": "sami"}
FORMATS |= {".ttml": "ttml", ".dfxp": "ttml"}
_FIRST_LINES = {"microdvd": re.compile(r"\s*\{\d+\}\{\d+\}"), "mpl2": re.compile(r"\s*\[\d+\]\[\d+\]")}
_USUAL_FPS = 23.976  # times only help to find a line
_SPAN = re.compile(r"</?(?:\w+:)?span\b[^<>]*>")
_OPEN_BRACES = re.compile(r"(?:\{[^{}]*+){20}")  # pysubs2 would search from each to the end of its line
_POSITIONED = re.compile(r"\\(?:pos|move)\(")


def format_by_first_line(text: str) -> str | None:
    """These two are also saved as ``.txt``."""
    return next((name for name, line in _FIRST_LINES.items() if line.match(text)), None)


def read_subtitle_format(text: str, format: str) -> list[Cue]:
    import pysubs2

    if _OPEN_BRACES.search(text):
        raise BadFormatError("has many a { that no } closes")
    if format == "ttml":
        text = _SPAN.sub("", text).lstrip()  # pysubs2 would drop the spaces around a span
    try:
        subtitles = pysubs2.SSAFile.from_string(text, format, fps=_USUAL_FPS)
    except (pysubs2.Pysubs2Error, ElementTree.ParseError, ValueError, LookupError, RuntimeError, AssertionError) as e:
        raise BadFormatError(f"cannot be read as {format} subtitles ({e}). Save it as .srt") from None
    events = [event for event in sorted(subtitles) if not (event.is_comment or event.is_drawing)]
    if not events:
        raise BadFormatError(f"holds no {format} subtitles")
    has_actors = len({event.name for event in events if event.name}) > 1
    has_signs = 2 * sum(bool(_POSITIONED.search(event.text)) for event in events) < len(events)
    cues = []
    for event in events:
        # A line that is set on a spot of the picture mostly stands for a sign. In brackets, it stays only if heard.
        is_sign = has_signs and _POSITIONED.search(event.text)
        words = f"[{event.plaintext}]" if is_sign else event.plaintext
        speaker = event.name if has_actors and not is_sign else None
        cues.append(Cue(event.start / 1000, event.end / 1000, words, speaker))
    return list(dict.fromkeys(cues))  # an outline or a shadow is the same line once more
