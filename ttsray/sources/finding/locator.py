"""Finding each row's audio file. This runs wherever the rows are, so it holds nothing but absolute rules."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import READ_ERROR
from ttsray.core.storage import is_remote
from ttsray.core.tables import is_null, spread_over, with_columns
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
        asked = is_null(rows["reason"])
        if known is not None:
            asked = asked & is_null(known["audio"])
        found = self.find(rows.select(ASKED).filter(asked))
        found = spread_over(found, pa.array(np.flatnonzero(asked)), len(rows))
        columns = {}
        for name in FOUND.names:
            others = [table[name] for table in (known, rows) if table is not None and name in table.column_names]
            columns[name] = pc.coalesce(found[name], *others)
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
        rule = None if inside else self.rules.get(source)
        location = audio
        try:
            for location in rule.locations(audio) if rule else [audio]:
                if stamp := stamp_of(location):
                    return location, None, None, stamp
            if rule and not exact:
                for location in rule.locations(audio):
                    if found := _spelled_otherwise(location, stamp_of, spellings):
                        return found
        except OSError as error:
            return location, READ_ERROR, f"{location}: {error.strerror or error}", None
        except ValueError:  # no valid S3 key
            pass
        first = self.likeliest(source, audio, inside)
        if is_remote(first) and not first.startswith("s3://"):
            return first, "unsupported_audio", f"{first} is neither a local path nor an s3:// URI", None
        return first, "audio_missing", f"no file at {first}", None


def _spelled_otherwise(location: str, stamp_of: Callable[[str], str | None], spellings: Spellings) -> _Found | None:
    stamps = {file: stamp_of(file) for file in spellings.of(location)}
    files = [file for file, stamp in stamps.items() if stamp]
    if len(files) > 1:
        return location, "audio_missing", f"no file at {location}, and {' and '.join(files)} all fit", None
    return (files[0], None, None, stamps[files[0]]) if files else None


def _failed_on_disk(result: _Found) -> bool:
    location, reason, _, _ = result
    return reason == READ_ERROR and not is_remote(location or "")
