"""Finding each row's audio file. This runs wherever the rows are, so it holds nothing but absolute rules."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import READ_ERROR
from ttsray.core.storage import is_remote
from ttsray.core.tables import take_or_null, with_columns
from ttsray.core.threads import in_threads
from ttsray.sources.finding.paths import PathRule, file_stamp
from ttsray.sources.finding.spelling import Spellings

EXACT = "_exact"
"""A column: the path must match letter for letter, because its manifest also has it in another case or form."""

ASKED = ("source", "audio", "audio_member", EXACT)
FOUND = pa.schema(dict.fromkeys(("audio", "reason", "detail", "file_stamp"), pa.string()))

_PAUSES_S = (0.2, 1.0)

_Key = tuple[str, str, bool, bool]  # source, audio as written, whether the clip is inside the file, whether exact
_Found = tuple[str | None, str | None, str | None, str | None]


@dataclass(frozen=True)
class Locator:
    rules: dict[str, PathRule]
    """By source. A source without one gives locations as they are."""

    def __call__(self, rows: pa.Table, known: pa.Table | None = None) -> pa.Table:
        """Make ``audio`` absolute, reject the rows whose file is missing, and append ``file_stamp``.

        ``known`` has, row for row, what ``find`` has said already, or nulls.
        """
        asked = rows["reason"].is_null()
        asked = (asked if known is None else pc.and_(asked, known["audio"].is_null())).to_numpy()
        found, places = self.find(rows.select(ASKED).filter(asked)), asked.cumsum() - 1
        places[~asked] = -1
        columns = {}
        for name in FOUND.names:
            others = [table[name] for table in (known, rows) if table is not None and name in table.column_names]
            columns[name] = pc.coalesce(take_or_null(found[name], places), *others)
        return with_columns(rows, **columns)

    def likeliest(self, source: str, audio: str, inside: object) -> str:
        """Where the file is expected, without looking."""
        return audio if inside or source not in self.rules else self.rules[source].first(audio)

    def find(
        self, rows: pa.Table, stamp: Callable[[str], str | None] | None = None, spellings: Spellings | None = None
    ) -> pa.Table:
        """``FOUND`` for each row of ``ASKED``. ``stamp`` stands in for a look at a file."""

        def find(key: _Key) -> _Found:
            return self._find(key, stamp or file_stamp, names)

        names = spellings or Spellings()
        columns = rows["source"], rows["audio"], rows["audio_member"].is_valid(), rows[EXACT]
        keys: list[_Key] = list(zip(*(column.to_pylist() for column in columns), strict=True))
        distinct = list(dict.fromkeys(keys))
        place = self.likeliest(*distinct[0][:3]) if distinct else ""
        found = dict(zip(distinct, in_threads(find, distinct, place), strict=True))
        # A fault would take the row out of the dataset. Requests to S3 have backed off by themselves.
        for pause_s in _PAUSES_S:
            failed = [key for key, result in found.items() if _failed_on_disk(result)]
            if failed:
                time.sleep(pause_s)
                found |= {key: find(key) for key in failed}
        results = list(map(found.__getitem__, keys))
        return pa.table([[result[index] for result in results] for index in range(len(FOUND))], schema=FOUND)

    def _find(self, key: _Key, stamp_of: Callable[[str], str | None], spellings: Spellings) -> _Found:
        source, audio, inside, exact = key
        rule, location = None if inside else self.rules.get(source), audio
        try:
            for location, _, _ in rule.options(audio) if rule else [(audio, "", "")]:
                if stamp := stamp_of(location):
                    return location, None, None, stamp
            for location, _, _ in rule.options(audio) if rule and not exact else ():
                fits = {found: stamp for found in spellings.of(location) if (stamp := stamp_of(found))}
                if len(fits) > 1:
                    return location, "audio_missing", f"no file at {location}, and {' and '.join(fits)} all fit", None
                for found, stamp in fits.items():
                    return found, None, None, stamp
        except OSError as error:
            return location, READ_ERROR, f"{location}: {error.strerror or error}", None
        except ValueError:  # no valid S3 key
            pass
        first = self.likeliest(source, audio, inside)
        if is_remote(first) and not first.startswith("s3://"):
            return first, "unsupported_audio", f"{first} is neither a local path nor an s3:// URI", None
        return first, "audio_missing", f"no file at {first}", None


def _failed_on_disk(result: _Found) -> bool:
    location, reason, _, _ = result
    return reason == READ_ERROR and not is_remote(location or "")
