"""One pass over the shards that keeps a few numbers for each row, and no text, tokens or embeddings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.report.findings import shorten
from ttsray.store.dataset import StoredDataset

_MEASURES = ("duration_s", "rms_db", "clipped_share", "leading_silence_s", "trailing_silence_s", "speaking_s")
_LABELS = ("id", "speaker", "language", "audio_hash", "lost_chars")
_TOKENS = ("text_tokens", "speech_tokens")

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
    """Those of these that the dataset gives: measures, ``letters``, ``syllabic``, and the token columns' lengths."""
    speech_s: np.ndarray
    """The duration without the silence at either end."""
    token_counts: dict[str, np.ndarray]
    """How often each id occurs, by column."""

    def __len__(self) -> int:
        return len(self.ids)


def scan(dataset: StoredDataset) -> Rows:
    names = [name for name in dataset.schema().names if name in (*_MEASURES, *_LABELS, *_TOKENS, "text")]
    numbers: dict[str, list[np.ndarray]] = defaultdict(list)
    labels: dict[str, list[pa.Array]] = defaultdict(list)
    token_counts = {name: np.zeros(1, np.int64) for name in _TOKENS if name in names}
    for table in dataset.tables(names):
        for name in names:
            if name in _LABELS:
                labels[name] += table[name].cast(pa.string()).chunks
            elif name in _MEASURES:
                numbers[name].append(table[name].to_numpy().astype(np.float32))
            elif name in _TOKENS:
                numbers[name].append(pc.list_value_length(table[name]).to_numpy())
                counts = np.bincount(pc.list_flatten(table[name]).to_numpy(), minlength=len(token_counts[name]))
                counts[: len(token_counts[name])] += token_counts[name]
                token_counts[name] = counts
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
        token_counts=token_counts,
    )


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
