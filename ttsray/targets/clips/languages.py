"""Each clip's language: its label, else the one that a recogniser detected, else that of its speaker's texts."""

import unicodedata
from collections import Counter

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.wording import counted, printable
from ttsray.targets.export.spool import Spool, load_rows
from ttsray.text.language_id import GROUPED_TEXTS, TextLanguages

_SURELY_DETECTED_S = 5  # in a shorter clip, a recogniser often detects another language
_HAN_WEIGHT = 8  # a Chinese character says as much as a long word
_TEXTS = pa.schema([("id", pa.string()), *GROUPED_TEXTS])
_FOUND = pa.schema(dict.fromkeys(["id", "language"], pa.string()))


def fill_languages(database: Database, is_needed: bool) -> list[str]:
    """Give a ``language`` to the rows of the table ``clips`` that lack one, where it is sure. Returns what to print."""
    if not database.create("unlabelled", "SELECT id FROM clips WHERE language IS NULL AND text != ''"):
        return []
    _fill_by_recogniser(database)
    _fill_by_text(database)
    counts = dict(database.rows("SELECT language, count(*) FROM clips SEMI JOIN unlabelled USING (id) GROUP BY ALL"))
    total, unsure = sum(counts.values()), counts.pop(None, 0)
    if is_needed and 2 * unsure > database.value("SELECT count(*) FROM clips"):
        text = database.value("SELECT arg_min(text, id) FROM clips WHERE language IS NULL AND text != ''")
        raise UsageError(
            f"No language is stored for {counted(unsure, 'clip')}, and texts such as {printable(text[:60])!r} do not "
            "tell it. Give it with --language, as in --language en."
        )
    found = ", ".join(f"{count:,} {language}" for language, count in sorted(counts.items()))
    told = f"No language is stored for {counted(total, 'clip')}. Found: {found}. To say otherwise, give --language."
    return [told] if counts else []


def _fill_by_recogniser(database: Database) -> None:
    """A short clip gets the language of most of its speaker's audio."""
    totals = """SELECT speaker, asr_language, sum(source_duration_s) AS total_s FROM clips
        WHERE asr_language IS NOT NULL GROUP BY ALL"""
    if not database.create("totals", totals):
        return
    most = "first(asr_language ORDER BY -total_s, asr_language)"
    database.create("usual", f"SELECT speaker, {most} AS most FROM totals GROUP BY ALL")
    language = "coalesce(language, if(source_duration_s >= $sure_s, asr_language, NULL), most)"
    database.create(
        "clips",
        f"SELECT clips.* REPLACE ({language} AS language) FROM clips LEFT JOIN usual USING (speaker)",
        sure_s=_SURELY_DETECTED_S,
    )


def _fill_by_text(database: Database) -> None:
    """A dataset does not keep its rows' sources, so the texts in one script make a group."""
    lacking = Spool(database, "SELECT id, speaker, text FROM clips WHERE language IS NULL AND text != ''")
    if not load_rows(database, "texts", _TEXTS, ((id, _script(text), speaker, text) for id, speaker, text in lacking)):
        return
    languages = TextLanguages(database, assume_english=True)
    found = ((id, languages.of(script, speaker, text)) for id, script, speaker, text in Spool(database, "FROM texts"))
    load_rows(database, "found_languages", _FOUND, found)
    database.create(
        "clips",
        """SELECT clips.* REPLACE (coalesce(clips.language, found_languages.language) AS language)
        FROM clips LEFT JOIN found_languages USING (id)""",
    )


def _script(text: str) -> str:
    """The one that most of the text is in, as Unicode names it. Japanese counts as one."""
    if text.isascii():
        return "LATIN"
    scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in text if char.isalpha())
    if scripts["HIRAGANA"] or scripts["KATAKANA"]:
        return "CJK"
    scripts["CJK"] *= _HAN_WEIGHT
    return max(["LATIN", *scripts], key=scripts.__getitem__)
