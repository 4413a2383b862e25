"""One pass over a block's shards that notes a few numbers for each row, and no text, tokens or embeddings."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.arrays import elements
from ttsray.core.columns import Column
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells
from ttsray.store.blocks import Block
from ttsray.store.dataset import StoredDataset

SNR, BANDWIDTH = "estimated_snr_db", "estimated_bandwidth_hz"
MIN_SNR_DB = 18
MIN_SPEECH_S = 1.0
"""A shorter clip tells too little of a voice, of the noise behind it, or of its highest sounds."""

_MEASURES = ("duration_s", "rms_db", "clipped_share", "leading_silence_s", "trailing_silence_s", "speaking_s")
_LABELS = ("id", "speaker", "language", "audio_hash", "lost_chars")
_NOT_CHARTED = (*_MEASURES, "peak", "sample_rate", "speaker_id", "recording_s", "asr_ended", "asr_repetition")
_MAX_CODES = 1 << 22

_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_LETTERS_PER_SYLLABLE = 3
_LETTERS_PER_DIGIT = 4  # "1455" is read as "fourteen fifty-five"


@dataclass(frozen=True)
class Labels:
    """A column of names, numbered. Rows with no label share a number whose name is null."""

    names: pa.Array
    numbers: np.ndarray


@dataclass(frozen=True)
class Rows:
    """Some of a block's notes, in the task that works on it."""

    block: Block
    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.table[name].to_numpy())

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """In the whole dataset."""
        return self.block.start + rows.astype(np.int64)


@dataclass(frozen=True)
class Notes:
    """What is known of a block's rows so far, as columns in the scratch space. Each stage may add some."""

    block: Block
    code_counts: str = ""
    """The table of how often each id occurs in the length column, if that holds ids."""
    columns: dict[str, str] = field(default_factory=dict)
    """The table that holds each."""
    tables: tuple[str, ...] = ()

    def add(self, scratch: Scratch, columns: Mapping[str, Any]) -> Self:
        name = scratch.put(pa.table(dict(columns)))
        return replace(self, columns=self.columns | dict.fromkeys(columns, name), tables=(*self.tables, name))

    def read(self, scratch: Scratch, *names: str) -> Rows:
        """Those of the columns that exist, or all if none is named."""
        by_table = defaultdict(list)
        for name in self.columns:
            if name in names or not names:
                by_table[self.columns[name]].append(name)
        tables = [scratch.get(table, held) for table, held in by_table.items()]
        return Rows(self.block, pa.table({name: table[name] for table in tables for name in table.column_names}))


def scan(dataset: StoredDataset, scratch: Scratch, block: Block) -> Notes:
    """Notes the labels and measures that the dataset has, and:

    - ``speech_s``, the duration without the silence at either end;
    - ``is_clear``, whether the clip is long and clean enough to tell a voice by;
    - ``letters_per_s``, which is NaN with no transcript, and ``syllabic``;
    - under ``chart_name``, the steps' numbers and the number of frames in their arrays.
    """
    charts, length = charted(dataset), dataset.length_column
    audited = [name for name in dataset.schema().names if name in (*_MEASURES, *_LABELS, "text", "sample_rate")]
    audited += _later_columns(dataset)
    numbers: dict[str, list[np.ndarray]] = defaultdict(list)
    labels: dict[str, list[pa.Array]] = defaultdict(list)
    code_counts = (
        np.zeros(length.vocab_size or 1, np.int64) if length and length in charts and length.holds_integers else None
    )
    names = list(dict.fromkeys([*audited, *(column.name for column in charts)]))
    for table in (part for shard in block.shards for part in dataset.read_in_parts(shard, names)):
        for column in charts:
            cells = table[column.name]
            charted_values = column.count_frames(cells).astype(np.int32) if column.shape else cells.to_numpy()
            numbers[chart_name(column)].append(charted_values)
        if length and code_counts is not None:
            codes = pc.list_element(table[length.name], 0) if codebooks(length) else table[length.name]
            code_counts = _with_counts(code_counts, elements(codes))
        for name in audited:
            if name in (*_LABELS, "transcript_fault"):
                labels[name] += table[name].cast(pa.large_string()).chunks
            elif name != "text":
                numbers[name].append(table[name].to_numpy().astype(np.float32))
            else:
                letters, syllabic = _count_letters(table["text"].cast(pa.string()))
                numbers["letters"].append(letters)
                numbers["syllabic"].append(syllabic)

    values = {name: np.concatenate(numbers.pop(name)) for name in list(numbers)}
    count = len(values["duration_s"])
    silence_s = values.get("leading_silence_s", 0) + values.get("trailing_silence_s", 0)
    values["speech_s"] = np.maximum(values["duration_s"] - silence_s, 0.05)
    values["is_clear"] = (values["speech_s"] >= MIN_SPEECH_S) & (values.get(SNR, MIN_SNR_DB) >= MIN_SNR_DB)
    letters = values.pop("letters", np.full(count, np.nan, np.float32))
    values["letters_per_s"] = np.maximum(letters, 1) / values.pop("speaking_s", values["speech_s"])
    values.setdefault("syllabic", np.zeros(count, bool))
    blank = dict.fromkeys(["speaker", "language"], pa.nulls(count, pa.large_string()))
    counts = "" if code_counts is None else scratch.put(pa.table({"count": code_counts}))
    joined = {name: pa.concat_arrays(chunks) for name, chunks in labels.items()}
    return Notes(block, counts, tables=(counts,)).add(scratch, blank | joined | values)


def _later_columns(dataset: StoredDataset) -> list[str]:
    """A source, or a step of the user's, may have these names too. Only a step's measure means what we take it to."""
    made = {name for name, column in dataset.columns.items() if column.role == "measure" and not column.shape}
    return [name for pair in ((SNR, BANDWIDTH), ("transcript_fault", "cer")) if made.issuperset(pair) for name in pair]


def codebooks(column: Column) -> int | None:
    """How many a column of the shape ``(K, None)`` has. Each has its own ids, so only the first one's are counted."""
    return column.shape[0] if len(column.shape) == 2 else None


def chart_name(column: Column) -> str:
    return f"chart {column.name}"


def charted(dataset: StoredDataset) -> list[Column]:
    """Features at a fixed rate are large to read, and their lengths would only repeat the durations."""
    limits = dataset.info.recipe.get("limits") or {}

    def is_charted(column: Column) -> bool:
        if not column.shape:
            return column.dtype != "string" and column.name not in _NOT_CHARTED
        tells = not column.frames_per_s or (column.is_length and column.holds_integers)
        return column.frame_axis is not None and bool(limits.get(column.name) or (column.role == "value" and tells))

    return [column for column in dataset.columns.values() if is_charted(column)]


def _with_counts(counts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    more = np.bincount(ids[(ids >= 0) & (ids < _MAX_CODES)], minlength=len(counts))
    more[: len(counts)] += counts
    return more


def numbered(names: Cells) -> Labels:
    """In order of first occurrence."""
    whole = names.combine_chunks() if isinstance(names, pa.ChunkedArray) else names
    encoded = pc.dictionary_encode(whole, null_encoding="encode")
    return Labels(encoded.dictionary, encoded.indices.to_numpy())


def _count_letters(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """How much each text has to say, in Latin letters (NaN for null), and whether its script is mostly syllabic."""

    def keep(texts: pa.ChunkedArray, characters: str) -> pa.ChunkedArray:
        return pc.replace_substring_regex(texts, f"[^{characters}]+", "")

    def length(texts: pa.ChunkedArray) -> np.ndarray:
        return pc.utf8_length(texts).to_numpy().astype(np.float32)

    letters = length(keep(texts, r"\pL\pM"))
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    syllables = np.zeros_like(letters) if is_ascii else length(keep(texts, _SYLLABIC))
    # A digit after a letter marks tone or stress, and is not read out.
    digits = length(keep(pc.replace_substring_regex(texts, r"[A-Za-z][0-9]", ""), r"\p{Nd}"))
    total = letters + (_LETTERS_PER_SYLLABLE - 1) * syllables + _LETTERS_PER_DIGIT * digits
    return total, _LETTERS_PER_SYLLABLE * syllables > total / 2
