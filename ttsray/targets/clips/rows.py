"""The selected rows as clips: their labels, their side of the split, and a name that is safe in any list."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.audio import stored
from ttsray.audio.decode import AudioRef
from ttsray.audio.stored import StoredClip
from ttsray.core.database import Database
from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.core.tables import in_slices
from ttsray.store.dataset import StoredDataset
from ttsray.store.split import COPY, TEST, TRAIN, VALID, draw_sides
from ttsray.targets.clips import cutting
from ttsray.targets.clips.names import safe_name, settle_clashes
from ttsray.targets.clips.splitting import MARGIN_S, WORD_COLUMNS
from ttsray.targets.clips.texts import ClipTexts
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import read_selected
from ttsray.targets.export.spool import Spool, load_rows, tuples
from ttsray.text.languages import code_or_label, tag_of

NO_SPEAKER = "speaker"
"""What lists call the speaker of a clip that has no label."""

_LABELS = ("speaker", "language", "asr_language")
_SILENCES = ("leading_silence_s", "trailing_silence_s")
_KEPT_SILENCE_S = 0.1
_ROWS_AT_ONCE = 2048
_SIDES = {TRAIN: "train", VALID: "valid", TEST: "test", COPY: "copy"}


class ExportClip(NamedTuple):
    """A row of the table ``clips``."""

    id: str
    name: str
    text: str
    """As it was said, and as the recipe cleans it. Empty if there is none."""
    transcript: str
    """As it is written."""
    speaker: str
    language: str | None
    asr_language: str | None
    """The language that a recogniser detected."""
    side: str
    """``train``, ``valid``, ``test``, or ``copy`` for none. Always ``train`` for a layout without sides."""
    rate: int
    frames: int
    """Of the exported file. An estimate until the clip is cut."""
    phonemes: str | None
    key: str
    """Changes whenever the exported audio would."""
    shard: int
    row: int
    audio_hash: str
    source_rate: int
    source_duration_s: float
    trim_start_s: float
    """How much of the row's audio lies before the file's start."""

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate

    @property
    def tag(self) -> str:
        """The language with its region, if it has one."""
        return tag_of(self.language or "")

    @property
    def language_code(self) -> str:
        return self.tag.partition("-")[0]


_TYPES = {int: pa.int64(), float: pa.float64()}
_CLIP_FIELDS = [(name, _TYPES.get(kind, pa.string())) for name, kind in ExportClip.__annotations__.items()]
_CUTTING_FIELDS = [
    ("audio", pa.string()),
    ("audio_member", pa.string()),
    ("start_s", pa.float64()),
    ("end_s", pa.float64()),
    ("channel", pa.int64()),
    *((name, pa.float64()) for name in ("rms_db", "peak", "trim_end_s")),
]
_SCHEMA = pa.schema([*_CLIP_FIELDS, *_CUTTING_FIELDS, ("folded", pa.string()), ("name_if_clashing", pa.string())])

_SOUND_COLUMNS = ("rate", "audio_hash", "source_rate", "source_duration_s", "trim_start_s")
CUTTING_COLUMNS = ("id", *_SOUND_COLUMNS, *dict(_CUTTING_FIELDS))
"""What ``wav_to_cut`` needs of the table ``clips``."""


class ClipList:
    """Some rows of the table ``clips``, as they were when it was made. A loop over it holds only a few at a time."""

    def __init__(self, database: Database, order: str = "name", side: str | None = None) -> None:
        query = f"SELECT {', '.join(ExportClip._fields)} FROM clips WHERE side = coalesce($side, side) ORDER BY {order}"
        self._spool = Spool(database, query, side=side)

    def __len__(self) -> int:
        return len(self._spool)

    def __iter__(self) -> Iterator[ExportClip]:
        return map(ExportClip._make, self._spool)

    @property
    def first(self) -> ExportClip:
        return next(iter(self))

    def tables(self) -> Iterator[pa.Table]:
        return self._spool.tables()


def clips_in(table: pa.Table) -> Iterator[ExportClip]:
    return map(ExportClip._make, tuples(table))


def clips_with(database: Database, table: str, side: str, order: str = "name") -> Iterator[tuple[ExportClip, Any]]:
    """Each clip of a side with its ``value`` in another table, or with None if that lacks its ``id``."""
    fields = ", ".join(f"clips.{name}" for name in ExportClip._fields)
    query = f"SELECT {fields}, value FROM clips LEFT JOIN {table} USING (id) WHERE clips.side = $side ORDER BY {order}"
    for *clip, value in Spool(database, query, side=side):
        yield ExportClip._make(clip), value


def load_clips(request: ExportRequest, rate: int | None, with_sides: bool, texts: ClipTexts) -> None:
    """Make the table ``clips``. Only light columns are read."""
    dataset, selection = request.dataset, request.selection
    names = dataset.schema().names
    if missing := [name for name in (*stored.COLUMNS, *_SILENCES) if name not in names]:
        raise UsageError(f"{dataset.location} has no column {missing[0]}, so its audio cannot be found again.")
    keep = request.selected.keep
    sides = np.full(len(keep), TRAIN, np.int8)
    if with_sides:
        sides = draw_sides(dataset, selection.valid_fraction, selection.split_by, keep, selection.keep_flagged)
    columns = ["id", *stored.COLUMNS, *_SILENCES, *(name for name in (*_LABELS, *texts.columns) if name in names)]
    columns += ["word_starts_s", "word_ends_s"] if request.trim and has_word_times(dataset) else []

    def stored_rows() -> Iterator[dict[str, Any]]:
        for table in read_selected(dataset, keep, columns):
            for some in in_slices(table, _ROWS_AT_ONCE):
                yield from some.to_pylist()

    def clip_row(row: dict[str, Any], side: int) -> tuple[Any, ...]:
        source, text = StoredClip.of(row), texts.of_row(row)
        start_s, end_s = _trim_s(row) if request.trim else (0, 0)
        own_rate, name = rate or source.rate, safe_name(row["id"])
        label = row["language"] if code_or_label(row.get("language")) else None
        clip = ExportClip(
            id=row["id"],
            name=name.name,
            text=text.text,
            transcript=text.transcript,
            speaker=" ".join((row.get("speaker") or "").split()) or NO_SPEAKER,
            language=request.language or label,
            asr_language=row.get("asr_language"),
            side=_SIDES[side],
            rate=own_rate,
            frames=round((source.duration_s - start_s - end_s) * own_rate),
            phonemes=text.phonemes,
            key=audio_key(source.audio_hash, own_rate, request.loudness, (start_s, end_s)),
            shard=row["shard"],
            row=row["row"],
            audio_hash=source.audio_hash,
            source_rate=source.rate,
            source_duration_s=source.duration_s,
            trim_start_s=start_s,
        )
        return *clip, *source.ref, source.rms_db, source.peak, end_s, name.folded, name.name_if_clashing

    load_rows(request.database, "clips", _SCHEMA, map(clip_row, stored_rows(), sides[keep]))
    settle_clashes(request.database, "clips")


def wav_to_cut(row: dict[str, Any]) -> cutting.WavFile:
    """From a file's ``name`` and ``key``, and the ``CUTTING_COLUMNS``."""
    ref = AudioRef(row["audio"], row["audio_member"], row["start_s"], row["end_s"], row["channel"])
    sound = (row[name] for name in ("source_rate", "audio_hash", "source_duration_s", "rms_db", "peak"))
    trim_s = (row["trim_start_s"], row["trim_end_s"])
    return cutting.WavFile(row["name"], row["id"], StoredClip(ref, *sound), trim_s, row["rate"], row["key"])


def has_word_times(dataset: StoredDataset) -> bool:
    lists = {field.name for field in dataset.schema() if pa.types.is_nested(field.type)}
    return lists.issuperset(WORD_COLUMNS)


def audio_key(audio_hash: str, rate: int, loudness: float | None, trim_s: tuple[float, float]) -> str:
    return digest(cutting.VERSION, audio_hash, rate, loudness, trim_s)


def _trim_s(row: dict[str, Any]) -> tuple[float, float]:
    """What goes at either end: silence, and where the words' times are known, also breaths and noise."""
    start_s, end_s = (max(row[name] - _KEPT_SILENCE_S, 0) for name in _SILENCES)
    if not row.get("word_starts_s"):
        return start_s, end_s
    before_s, after_s = row["word_starts_s"][0] - MARGIN_S, row["duration_s"] - row["word_ends_s"][-1] - MARGIN_S
    by_words = max(start_s, before_s), max(end_s, after_s)
    return by_words if sum(by_words) < row["duration_s"] else (start_s, end_s)
