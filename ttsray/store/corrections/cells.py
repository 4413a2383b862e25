"""Text to cells that a spreadsheet leaves alone, and back.

An apostrophe goes before what would become a formula, a number or a date. It is taken off only from such text, so
one that the user typed, as in 'Tis, stays, and a spreadsheet may keep ours or swallow it.
"""

import re

_MONTHS = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
_NUMBER_OR_DATE = rf"(?=\D*\d)(?:[\d\s.,:/%$€£¥()+\-年月日]|{_MONTHS}|(?:nov|dec)(?:ember)?|[ap]m|(?<=[\d.])[etz])++\Z"
_SMALL_WHOLE_NUMBER = r"(?:0|[1-9][0-9]{0,8})\Z"
_CHANGEABLE = re.compile(
    rf"(?!{_SMALL_WHOLE_NUMBER})(?:'|\"*[=+\-@＝＋－＠]|#[a-z/0]+[!?]?\Z|(?:err:\d+|true|false)\Z|[^\r]*\r|{_NUMBER_OR_DATE})",
    re.IGNORECASE,
)
# A spreadsheet that is set to another separator starts a cell at each of these.
_INNER_FORMULA = re.compile(r"(?<=[,;\t\r\n])(?=['\"]*[=+\-@])")
_INNER_GUARD = re.compile(r"(?<=[,;\t\r\n])'(?=['\"]*[=+\-@])")


def to_cell(text: str) -> str:
    cell = _INNER_FORMULA.sub("'", text)
    return f"'{cell}" if _CHANGEABLE.match(cell) else cell


def from_cell(cell: str) -> str:
    cell = cell.strip()
    if cell[:1] == "'" and _CHANGEABLE.match(cell, 1):
        cell = cell[1:]
    elif "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return _INNER_GUARD.sub("", cell) if "'" in cell else cell
