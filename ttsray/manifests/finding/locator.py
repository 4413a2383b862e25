"""Finding each row's audio file. This runs wherever the rows are, so it holds nothing but absolute rules."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa

from ttsray.core.rows import READ_ERROR
from ttsray.core.storage import is_remote
from ttsray.manifests.finding.paths import PathRule, file_stamp
from ttsray.manifests.finding.spelling import Spellings

_BATCH_ROWS = 8192
_REMOTE_THREADS = 16

_Key = tuple[str, str, bool]  # source, audio as written, whether the clip is inside the file
_Found = tuple[str | None, str | None, str | None, str | None]  # audio, reason, detail, file_stamp


@dataclass(frozen=True)
class Locator:
    rules: dict[str, PathRule]
    """By source. A source without one gives locations as they are."""

    def __call__(self, rows: pa.Table) -> pa.Table:
        """Make ``audio`` absolute, reject the rows whose file is missing, and append ``file_stamp``."""
        names = ("audio", "reason", "detail", "file_stamp")
        chunks: list[list[pa.Array]] = [[] for _ in names]
        for batch in rows.select(["source", "audio", "audio_member", "reason", "detail"]).to_batches(_BATCH_ROWS):
            listed = list(zip(*(column.to_pylist() for column in batch.columns), strict=True))
            found = self._find_all(
                (source, audio, bool(member)) for source, audio, member, reason, _ in listed if not reason
            )
            results = [
                (audio, reason, detail, None) if reason else found[source, audio, bool(member)]
                for source, audio, member, reason, detail in listed
            ]
            for index, arrays in enumerate(chunks):
                arrays.append(pa.array([result[index] for result in results], pa.string()))
        columns = {name: pa.chunked_array(arrays, pa.string()) for name, arrays in zip(names, chunks, strict=True)}
        for name in names[:3]:
            rows = rows.set_column(rows.schema.get_field_index(name), name, columns[name])
        return rows.append_column("file_stamp", columns["file_stamp"])

    def likeliest(self, source: str, audio: str, inside: bool) -> str:
        """Where the file is expected, without looking."""
        return audio if inside or source not in self.rules else self.rules[source].first(audio)

    def _find_all(self, keys: Iterable[_Key]) -> dict[_Key, _Found]:
        distinct, find = list(dict.fromkeys(keys)), functools.partial(self._find, spellings=Spellings())
        if not (distinct and is_remote(self.likeliest(*distinct[0]))):
            return dict(zip(distinct, map(find, distinct), strict=True))
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            return dict(zip(distinct, pool.map(find, distinct), strict=True))

    def _find(self, key: _Key, spellings: Spellings) -> _Found:
        source, audio, inside = key
        rule, location = None if inside else self.rules.get(source), audio
        try:
            for location, _, _ in rule.options(audio) if rule else [(audio, "", "")]:
                if stamp := file_stamp(location):
                    return location, None, None, stamp
            for location, _, _ in rule.options(audio) if rule and audio not in rule.exact else ():
                fits = {found: stamp for found in spellings.of(location) if (stamp := file_stamp(found))}
                if len(fits) > 1:
                    return location, "audio_missing", f"no file at {location}, and {' and '.join(fits)} all fit", None
                for found, stamp in fits.items():
                    return found, None, None, stamp
        except OSError as error:
            return location, READ_ERROR, f"{location}: {error.strerror or error}", None
        except ValueError:  # no valid S3 key
            pass
        first = self.likeliest(*key)
        if is_remote(first) and not first.startswith("s3://"):
            return first, "unsupported_audio", f"{first} is neither a local path nor an s3:// URI", None
        return first, "audio_missing", f"no file at {first}", None
