"""Each clip's language: its label, else the one that was heard, else that of its speaker's texts."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.wording import counted, printable
from ttsray.targets.export.spool import Spool, load_rows
from ttsray.text.language_id import SAMPLE_SQL, language_of, likelihoods

_SURELY_HEARD_S = 5  # in a shorter clip, a recogniser often hears another language
_HAN_WEIGHT = 8  # a Chinese character says as much as a long word
_TEXTS = pa.schema(dict.fromkeys(["id", "speaker", "script", "text"], pa.string()))
_FOUND = pa.schema(dict.fromkeys(["id", "language"], pa.string()))


def fill_languages(database: Database, is_needed: bool) -> list[str]:
    """Give a ``language`` to the rows of the table ``clips`` that lack one, where it is sure. Returns what to print."""
    if not database.create("unlabelled", "SELECT id FROM clips WHERE language IS NULL AND text != ''"):
        return []
    _fill_by_hearing(database)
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


def _fill_by_hearing(database: Database) -> None:
    totals = "SELECT speaker, heard, sum(source_duration_s) AS total_s FROM clips WHERE heard IS NOT NULL GROUP BY ALL"
    if not database.create("totals", totals):
        return
    database.create("usual", "SELECT speaker, first(heard ORDER BY -total_s, heard) AS most FROM totals GROUP BY ALL")
    database.create(
        "clips",
        """SELECT clips.* REPLACE (coalesce(language, if(source_duration_s >= $sure_s, heard, NULL), most) AS language)
        FROM clips LEFT JOIN usual USING (speaker)""",
        sure_s=_SURELY_HEARD_S,
    )


def _fill_by_text(database: Database) -> None:
    """A clear text speaks for itself. Any other goes with its speaker's texts in that script, or else with all."""
    lacking = Spool(database, "SELECT id, speaker, text FROM clips WHERE language IS NULL AND text != ''")
    if not load_rows(database, "texts", _TEXTS, ((id, speaker, _script(text), text) for id, speaker, text in lacking)):
        return
    by_script = Spool(database, f"SELECT script, {SAMPLE_SQL} FROM texts GROUP BY script")
    of_all = {script: language_of(sample) or _plain_english(sample) for script, sample in by_script}
    usual = {}
    for speaker, script, sample in Spool(database, f"SELECT speaker, script, {SAMPLE_SQL} FROM texts GROUP BY ALL"):
        usual[speaker, script] = language_of(sample) or _unless_contradicted(of_all[script], sample)

    def found() -> Iterator[tuple[str, str | None]]:
        for id, speaker, script, text in Spool(database, "FROM texts"):
            yield id, language_of([text]) or usual[speaker, script]

    load_rows(database, "found_languages", _FOUND, found())
    database.create(
        "clips",
        """SELECT clips.* REPLACE (coalesce(clips.language, found_languages.language) AS language)
        FROM clips LEFT JOIN found_languages USING (id)""",
    )


def _plain_english(texts: list[str]) -> str | None:
    """A few words are enough where they have no letter that English lacks, and no text points elsewhere."""
    joined = " ".join(texts)
    is_likeliest = joined.isascii() and next(iter(likelihoods(joined))) == "en"
    return _unless_contradicted("en", texts) if is_likeliest else None


def _unless_contradicted(language: str | None, texts: list[str]) -> str | None:
    return language if all(language_of([text]) in (None, language) for text in texts) else None


def _script(text: str) -> str:
    """The one that most of the text is in, as Unicode names it. Japanese counts as one."""
    if text.isascii():
        return "LATIN"
    scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in text if char.isalpha())
    if scripts["HIRAGANA"] or scripts["KATAKANA"]:
        return "CJK"
    scripts["CJK"] *= _HAN_WEIGHT
    return max(["LATIN", *scripts], key=scripts.__getitem__)
