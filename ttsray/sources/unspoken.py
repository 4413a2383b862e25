"""What stands in a transcript though nobody said it: time stamps, prosody marks, spelled-out punctuation."""

import re

from ttsray.core.wording import shorten
from ttsray.sources.listing import Listing, Row

_CLOCK = r"\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?"
_TIME = rf"(?:{_CLOCK}|\d+(?:\.\d+)?s?)"
_DECIMAL = r"\d+\.\d{2,}"
_STAMPS = [
    re.compile(pattern + r"(?=\S)")
    for pattern in (
        rf"[\[(](?=[^\])]*[.:])\s*({_TIME})\s*(?:-+>?|,|\s)\s*{_TIME}\s*[\])]:?\s*",  # [0.00s -> 2.50s]
        rf"\[({_CLOCK})\]:?\s*",  # [00:01.50]
        rf"(?=\d+[.:])({_TIME})\s*-+>\s*{_TIME}:?\s+",  # 00:00:01,000 --> 00:00:02,500
        rf"(00:\d\d:\d\d(?:[.,]\d+)?|\d\d?:\d\d\.\d+)\s+(?:-\s+)?(?:{_CLOCK}\s+)?",  # 00:00:01
        rf"({_DECIMAL}|0\.0)\s+\d+\.\d+\s+",  # 0.00 2.50
        r"(0)\s+(?:[1-9]\d{3,}|\d+\.\d+)\s+",  # samples, as in TIMIT
    )
]
_MAX_STAMP_CHARS = 80
_LATEST_START_S = 1.0
_PROSODY = re.compile(r"#[1-4](?!\d)")
_LAST_MARK = re.compile(r"[a-z]{2}#4")
_HAN = re.compile(r"[\u3400-\u9fff]")
_WHISPER_TIME = re.compile(r"<\|\d+\.\d+\|>")
_PUNCTUATION = {"COMMA": ",", "PERIOD": ".", "QUESTIONMARK": "?", "EXCLAMATIONPOINT": "!"}
_PUNCTUATION_TAG = re.compile(rf" ?<({'|'.join(_PUNCTUATION)})>")


def leading_stamp(text: str) -> re.Match[str] | None:
    """The times in front of a sentence. Group 1 is the start."""
    return next(filter(None, (stamp.match(text, endpos=_MAX_STAMP_CHARS) for stamp in _STAMPS)), None)


def without_prosody(text: str) -> str:
    return _PROSODY.sub("", text)


def may_hold_unspoken(text: str) -> bool:
    """Every row of every format comes here, so this costs next to nothing."""
    return text[0] in "0123456789[(" or "#" in text or "<" in text


def drop_unspoken(row: Row, listing: Listing) -> None:
    text = row.text or ""
    if stamp := leading_stamp(text):
        if _seconds(stamp[1]) > _LATEST_START_S and row.start_s is None:
            # Cutting the stamp off would put the words of a span under the whole recording.
            detail = f"the text starts with the times {shorten(stamp[0].strip())!r}. Give them as start and end columns"
            row.reject("malformed_row", detail).text = None
            return
        text = text[stamp.end() :]
        listing.note("time stamps in front of the text were left out")
    if _has_prosody(text):
        row.carried = {"prosody": text} | (row.carried or {})
        text = without_prosody(text)
        listing.note("prosody marks such as #1 were taken out of the text, which is carried with them as prosody")
    if _WHISPER_TIME.search(text):
        text = " ".join(filter(None, map(str.strip, _WHISPER_TIME.split(text))))
        listing.note("time stamps such as <|0.00|> were left out of the text")
    if _PUNCTUATION_TAG.search(text):
        text = _PUNCTUATION_TAG.sub(lambda tag: _PUNCTUATION[tag[1]], text)
        listing.note("tags such as <COMMA> were read as punctuation")
    row.text = text or None


def _has_prosody(text: str) -> bool:
    """Unlike a rank, or the note C#4. Marks follow most words, and #4 ends the sentence."""
    marks = _PROSODY.findall(text)
    if _HAN.search(text):
        return len(marks) > 1 or marks == ["#4"]
    return len(marks) > 1 and _LAST_MARK.search(text) is not None


def _seconds(time: str) -> float:
    parts = time.removesuffix("s").replace(",", ".").split(":")
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts)))
