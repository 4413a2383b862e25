"""A row of a list, as the trainers' loaders parse it."""

import csv
import io
import json
import re
import unicodedata

from ttsray.text import words

BREAKS = re.compile("[\0\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")
HAN = re.compile(f"[{words.HAN}]")
_DASHES = re.compile(r"\s*[—―]+\s*")
_PLAIN_MARKS = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛ʼ´‹›", "'"),
        **dict.fromkeys("“”„‟«»", '"'),
        **dict.fromkeys("‐‑‒–−", "-"),
        **dict.fromkeys("\u00a0\u2009\u202f", " "),
        **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
        **{mark: unicodedata.normalize("NFKC", mark) for mark in "…ﬀﬁﬂﬃﬄﬅﬆ"},
    }
)


def plain_marks(text: str) -> str:
    """For trainers that discard typographic marks, so that ``world’s`` would become ``worlds``."""
    return _DASHES.sub(" - ", text.translate(_PLAIN_MARKS)).strip()


def one_line(text: str) -> str:
    return BREAKS.sub(" ", text).strip()


def split_line(*fields: object) -> str:
    """For loaders that cut at ``|``. A text with one is unfit, so only a label is ever escaped."""
    return "|".join(one_line(str(field)).replace("|", "%7C") for field in fields) + "\n"


def csv_line(*fields: str) -> str:
    """For loaders that use Python's ``csv``."""
    line = io.StringIO()
    csv.writer(line, delimiter="|", lineterminator="\n").writerow(map(one_line, fields))
    return line.getvalue()


def json_line(**fields: object) -> str:
    """Escaped to ASCII, since loaders read in the locale's encoding. A field that is None is left out."""
    return json.dumps({name: value for name, value in fields.items() if value is not None}) + "\n"
