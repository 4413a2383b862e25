"""A row of a list, as the trainers' loaders parse it."""

import csv
import io
import json
import re

BREAKS = re.compile("[\0\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")
HAN = re.compile("[\u3400-\u9fff]")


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
