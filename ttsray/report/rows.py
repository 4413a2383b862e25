"""One pass over the shards that keeps a few numbers for each row, and no text, tokens or embeddings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.arrays import elements
from ttsray.core.columns import Column
from ttsray.report.findings import shorten
from ttsray.store.dataset import StoredDataset

_MEASURES = ("duration_s", "rms_db", "clipped_share", "leading_silence_s", "trailing_silence_s", "speaking_s")
_LABELS = ("id", "speaker", "language", "audio_hash", "lost_chars")
_MAX_CODES = 1 << 22

_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_LETTERS_PER_SYLLABLE = 3
_LETTERS_PER_DIGIT = 4  # "1455" is read as "fourteen fifty-five"


@dataclass(frozen=True)
class Labels:
    """A column of names, numbered. Rows with no label share a number whose name is null."""

    names: pa.Array
    numbers: np.ndarray

    def name(self, number: int) -> str:
        name = self.names[int(number)].as_py()
        return "(no label)" if name is None else shorten(name)


@dataclass(frozen=True)
class Rows:
    ids: pa.Array
    speakers: Labels
    languages: np.ndarray
    """Numbered."""
    audio: np.ndarray | None
    """Rows with the same samples have the same number."""
    lost_chars: pa.Array | None
    values: dict[str, np.ndarray]
    """Those of these that the dataset gives: the audit's measures, ``letters`` and ``syllabic``."""
    speech_s: np.ndarray
    """The duration without the silence at either end."""
    charted: dict[Column, np.ndarray]
    """Each row's value in the steps' columns of numbers, and its number of frames in their arrays."""
    code_counts: np.ndarray | None
    """How often each id occurs in the length column, if it holds ids."""

    def __len__(self) -> int:
        return len(self.ids)


def scan(dataset: StoredDataset) -> Rows:
    charted, length = _charted(dataset), dataset.length_column
    audited = [name for name in dataset.schema().names if name in (*_MEASURES, *_LABELS, "text")]
    numbers: dict[str, list[np.ndarray]] = defaultdict(list)
    labels: dict[str, list[pa.Array]] = defaultdict(list)
    charts: dict[Column, list[np.ndarray]] = defaultdict(list)
    code_counts = (
        np.zeros(length.vocab_size or 1, np.int64) if length and length in charted and length.holds_integers else None
    )
    for table in dataset.tables(list(dict.fromkeys([*audited, *(column.name for column in charted)]))):
        for column in charted:
            cells = table[column.name]
            charts[column].append(column.count_frames(cells).astype(np.int32) if column.shape else cells.to_numpy())
        if length and code_counts is not None:
            code_counts = _with_counts(code_counts, elements(table[length.name]))
        for name in audited:
            if name in _LABELS:
                labels[name] += table[name].cast(pa.string()).chunks
            elif name in _MEASURES:
                numbers[name].append(table[name].to_numpy().astype(np.float32))
            else:
                letters, syllabic = _count_letters(table["text"].cast(pa.string()))
                numbers["letters"].append(letters)
                numbers["syllabic"].append(syllabic)

    values = {name: np.concatenate(numbers.pop(name)) for name in list(numbers)}
    duration_s = values["duration_s"]
    silence_s = values.get("leading_silence_s", 0) + values.get("trailing_silence_s", 0)
    blank = [pa.nulls(len(duration_s), pa.string())]
    return Rows(
        ids=_joined(labels.pop("id")),
        speakers=_numbered(labels.pop("speaker", blank)),
        languages=_numbered([pc.utf8_lower(chunk) for chunk in labels.pop("language", blank)]).numbers,
        audio=_same_numbers(labels.pop("audio_hash")) if "audio_hash" in labels else None,
        lost_chars=_joined(labels.pop("lost_chars")) if "lost_chars" in labels else None,
        values=values,
        speech_s=np.maximum(duration_s - silence_s, 0.05),
        charted={column: np.concatenate(charts[column]) for column in charted},
        code_counts=code_counts,
    )


def _charted(dataset: StoredDataset) -> list[Column]:
    """Features at a fixed rate are large to read, and their lengths would only repeat the durations."""
    limits = dataset.info.recipe.get("limits") or {}

    def is_charted(column: Column) -> bool:
        if not column.shape:
            return column.dtype != "string" and column.name not in (*_MEASURES, "sample_rate", "speaker_id")
        tells = not column.frames_per_s or (column.is_length and column.holds_integers)
        return column.frame_axis is not None and bool(limits.get(column.name) or (column.role == "value" and tells))

    return [column for column in dataset.columns.values() if is_charted(column)]


def _with_counts(counts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    more = np.bincount(ids[(ids >= 0) & (ids < _MAX_CODES)], minlength=len(counts))
    more[: len(counts)] += counts
    return more


def fetch(dataset: StoredDataset, rows: np.ndarray, columns: Sequence[str]) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """The given rows, once each and in stored order, with their numbers, from just the shards that hold them."""
    wanted, start = np.zeros(sum(shard.rows for shard in dataset.info.shards), bool), 0
    wanted[rows] = True
    for shard in dataset.info.shards:
        held = np.flatnonzero(wanted[start : start + shard.rows])
        if len(held):
            table = dataset.read_shard(shard, columns)
            yield start + held, table if len(held) == len(table) else table.take(held)
        start += shard.rows


def _joined(chunks: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays([chunk.cast(pa.large_string()) for chunk in chunks])


def _numbered(chunks: list[pa.Array]) -> Labels:
    encoded = pc.dictionary_encode(_joined(chunks), null_encoding="encode")
    return Labels(encoded.dictionary, encoded.indices.to_numpy())


def _same_numbers(chunks: list[pa.Array]) -> np.ndarray:
    """Equal strings get equal numbers. Where nearly all differ, sorting needs far less memory than a hash table."""
    return pc.rank(pa.chunked_array(chunks), tiebreaker="dense").to_numpy().astype(np.int32)


def _count_letters(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """How much each text has to say, in Latin letters (NaN for null), and whether its script is mostly syllabic."""

    def keep(texts: pa.ChunkedArray, characters: str) -> pa.ChunkedArray:
        return pc.replace_substring_regex(texts, f"[^{characters}]+", "")

    def length(texts: pa.ChunkedArray) -> np.ndarray:
        return pc.utf8_length(texts).to_numpy().astype(np.float32)

    letters, syllables = length(keep(texts, r"\pL\pM")), length(keep(texts, _SYLLABIC))
    # A digit after a letter marks tone or stress, and is not read out.
    digits = length(keep(pc.replace_substring_regex(texts, r"[A-Za-z][0-9]", ""), r"\p{Nd}"))
    total = letters + (_LETTERS_PER_SYLLABLE - 1) * syllables + _LETTERS_PER_DIGIT * digits
    return total, _LETTERS_PER_SYLLABLE * syllables > total / 2
