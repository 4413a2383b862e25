"""The table ``clips``: a few numbers for each row, and no text, tokens or embeddings.

It has the labels and measures that the dataset has, and:

- ``row_index``, the row's place in stored order, and ``shard``, its shard's;
- ``speech_s``, the duration without the silence at either end, and ``spoken_share``, that of it all without any pause;
- ``is_clear``, whether the clip is long and clean enough to tell a voice by;
- ``is_let_in``, where the dataset has word times: whether the user let in a clip that a rule had rejected;
- ``letters_per_s``, which is NaN with no transcript, its logarithm ``log_rate``, and ``syllabic``;
- under the names that ``charted`` gives, the steps' numbers and the number of frames in their arrays.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.arrays import elements
from ttsray.core.columns import Column
from ttsray.core.database import Database
from ttsray.core.let_in import are_let_in
from ttsray.store.dataset import StoredDataset
from ttsray.text.words import UNWRITTEN_S

SNR, BANDWIDTH = "estimated_snr_db", "estimated_bandwidth_hz"
BACKGROUND = "background_quality"
MIN_SNR_DB = 18
MIN_SPEECH_S = 1.0
"""A shorter clip tells too little of a voice, of the noise behind it, or of its highest sounds."""

_MEASURES = ("duration_s", "rms_db", "clipped_share", "leading_silence_s", "trailing_silence_s", "speaking_s")
_LABELS = ("id", "speaker", "language", "audio_hash", "lost_chars")
_NOT_CHARTED = (
    *_MEASURES,
    "peak",
    "sample_rate",
    "speaker_id",
    "recording_s",
    "asr_ended",
    "asr_repetition",
    "unwritten_share",
)
_MAX_CODES = 1 << 22

_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_LETTERS_PER_SYLLABLE = 3
_LETTERS_PER_DIGIT = 4  # "1455" is read as "fourteen fifty-five"


@dataclass(frozen=True)
class AuditRows:
    """Some rows of a query's result, whose columns are read as NumPy arrays."""

    table: pa.Table

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def __getitem__(self, name: str) -> np.ndarray:
        """A null number is NaN."""
        return np.asarray(self.table[name].to_numpy())


def stream_rows(database: Database, query: str) -> Iterator[AuditRows]:
    return map(AuditRows, database.tables(query))


def load_clips_table(dataset: StoredDataset, database: Database) -> np.ndarray:
    """Make the table in one pass over the shards. Returns how often each id occurs in the length column."""
    charts = charted(dataset)
    audited = audited_columns(dataset)
    wanted = list(dict.fromkeys([*audited, *(column.name for column in charts.values())]))
    length = dataset.length_column
    codes = length if length and length.holds_integers and length in charts.values() else None
    code_counts = np.zeros((codes.vocab_size or 1) if codes else 0, np.int64)

    def scan() -> Iterator[pa.Table]:
        nonlocal code_counts
        start = 0
        for number, shard in enumerate(dataset.info.shards):
            for table in dataset.read_in_parts(shard, wanted):
                if codes:
                    code_counts = _with_counts(code_counts, codes, table[codes.name])
                columns = measured(table.select(audited))
                columns["row_index"] = np.arange(start, start + len(table))
                columns["shard"] = np.full(len(table), number, np.int32)
                for name, column in charts.items():
                    columns[name] = _charted_values(column, table[column.name])
                start += len(table)
                yield pa.table(columns)

    tables = scan()
    first = next(tables)
    database.load("clips", first.schema, itertools.chain([first], tables))
    return code_counts


def codebooks(column: Column) -> int | None:
    """How many a column of the shape ``(K, None)`` has. Each has its own ids, so only the first one's are counted."""
    return column.shape[0] if len(column.shape) == 2 else None


def charted(dataset: StoredDataset) -> dict[str, Column]:
    """The columns that get a histogram, by their names in ``clips``."""
    limits = dataset.info.recipe.get("limits") or {}

    def is_charted(column: Column) -> bool:
        if not column.shape:
            return not column.holds_text and column.name not in _NOT_CHARTED
        # Features at a fixed rate are large to read, and their lengths would only repeat the durations.
        tells = not column.frames_per_s or (column.is_length and column.holds_integers)
        return column.frame_axis is not None and bool(limits.get(column.name) or (column.role == "value" and tells))

    columns = filter(is_charted, dataset.columns.values())
    return {f"chart_{number}": column for number, column in enumerate(columns)}


def audited_columns(dataset: StoredDataset) -> list[str]:
    schema = dataset.schema()
    names = [name for name in schema.names if name in (*_MEASURES, *_LABELS, "text", "sample_rate")]
    # A source, or a step of the user's, may have these names too. Only a step's measure means what we take it to.
    made = {name for name, column in dataset.columns.items() if column.role == "measure" and not column.shape}
    for pair in ((SNR, BANDWIDTH), ("transcript_fault", "cer"), (UNWRITTEN_S,)):
        if made.issuperset(pair):
            names += pair
    if UNWRITTEN_S in names and "audio_stamp" in schema.names:
        names.append("audio_stamp")
    # This one is too costly to take twice, so a dataset that is made from another carries it on.
    is_carried = BACKGROUND in dataset.info.carried_columns and pa.types.is_floating(schema.field(BACKGROUND).type)
    return [*names, BACKGROUND] if BACKGROUND in made or is_carried else names


def measured(table: pa.Table) -> dict[str, Any]:
    no_labels = pa.nulls(len(table), pa.string())
    columns: dict[str, Any] = {"speaker": no_labels, "language": no_labels}
    letters = np.full(len(table), np.nan, np.float32)
    syllabic = np.zeros(len(table), bool)
    for name in table.column_names:
        if name == "text":
            letters, syllabic = _count_letters(table[name].cast(pa.string()))
        elif name == "audio_stamp":
            columns["is_let_in"] = are_let_in(table[name])
        elif name in (*_LABELS, "transcript_fault"):
            columns[name] = table[name].cast(pa.string())
        else:
            columns[name] = table[name].to_numpy().astype(np.float32)

    silence_s = columns.get("leading_silence_s", 0) + columns.get("trailing_silence_s", 0)
    speech_s = np.maximum(columns["duration_s"] - silence_s, 0.05)
    speaking_s = columns.pop("speaking_s", speech_s)
    letters_per_s = np.maximum(letters, 1) / speaking_s
    return columns | {
        "language": pc.utf8_lower(columns["language"]),
        "speech_s": speech_s,
        "spoken_share": speaking_s / columns["duration_s"],
        "is_clear": (speech_s >= MIN_SPEECH_S) & (columns.get(SNR, MIN_SNR_DB) >= MIN_SNR_DB),
        "letters_per_s": letters_per_s,
        "log_rate": np.log(letters_per_s),
        "syllabic": syllabic,
    }


def _charted_values(column: Column, cells: pa.ChunkedArray) -> np.ndarray:
    if column.shape:
        return column.count_frames(cells).astype(np.int32)
    return np.asarray(cells.to_numpy(), np.float64)


def _with_counts(counts: np.ndarray, column: Column, cells: pa.ChunkedArray) -> np.ndarray:
    ids = elements(pc.list_element(cells, 0) if codebooks(column) else cells)
    more = np.bincount(ids[(ids >= 0) & (ids < _MAX_CODES)], minlength=len(counts))
    more[: len(counts)] += counts
    return more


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
