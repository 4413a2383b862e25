"""The selected rows as clips: their labels, their side of the split, and a name that is safe in any list."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from ttsray.audio import stored
from ttsray.audio.stored import StoredClip
from ttsray.core.errors import UsageError
from ttsray.store.blocks import count_rows, with_places
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import selected_mask
from ttsray.store.split import TRAIN, VALID, draw_sides
from ttsray.targets.clips import languages
from ttsray.targets.clips.request import Request

NO_SPEAKER = "speaker"
"""What lists call the speaker of a clip that has no label."""

_LABELS = ("text", "speaker", "language")
_SILENCES = ("leading_silence_s", "trailing_silence_s")
_KEPT_SILENCE_S = 0.1
_SIDES = {TRAIN: "train", VALID: "valid"}
_DOUBTFUL = re.compile(r"^[.-]|[^A-Za-z0-9_.-]")
_MAX_NAME_BYTES = 200


@dataclass(slots=True, eq=False)
class Clip:
    id: str
    text: str
    """As the recipe cleaned it, if it stores that. Empty if there is none."""
    transcript: str
    """As it was before."""
    speaker: str
    language: str | None
    side: str
    """``train``, ``valid`` or ``test``. Always ``train`` for a layout without sides."""
    source: StoredClip
    trim_s: tuple[float, float]
    rate: int
    frames: int
    """Of the exported file. An estimate until the clip is cut."""
    phonemes: str | None = None
    name: str = ""
    key: str = ""
    """Changes whenever the exported audio would."""

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate

    @property
    def tag(self) -> str:
        """The language with its region, if it has one."""
        return languages.tag(self.language or "") or languages.guess(self.text)

    @property
    def spoken(self) -> str:
        return self.tag.partition("-")[0]


def read_clips(request: Request, rate: int | None, with_sides: bool) -> list[Clip]:
    """In stored order. Only light columns are read."""
    dataset, selection = request.dataset, request.selection
    if not dataset.info.shards:
        raise UsageError(f"{dataset.location} has no rows. Its rejected.parquet says why.")
    names = dataset.schema().names
    if missing := [name for name in (*stored.COLUMNS, *_SILENCES) if name not in names]:
        raise UsageError(f"{dataset.location} has no column {missing[0]}, so its audio cannot be found again.")
    keep = selected_mask(dataset, selection)
    keep = np.ones(count_rows(dataset.info.shards), bool) if keep is None else keep
    sides = np.full(len(keep), TRAIN)
    if with_sides:
        sides = draw_sides(dataset, selection.valid_fraction, selection.split_by, keep)
    cleaned, spoken = _cleaned_columns(dataset)
    columns = ["id", *stored.COLUMNS, *_SILENCES, *(name for name in (*_LABELS, cleaned, spoken) if name in names)]

    clips = []
    for shard, place in with_places(dataset.info.shards):
        rows = dataset.read_shard(shard, columns).filter(keep[place]).to_pylist() if keep[place].any() else []
        for row, side in zip(rows, sides[place][keep[place]].tolist(), strict=True):
            source, transcript = StoredClip.of(row), (row.get("text") or "").strip()
            start_s, end_s = (max(row[name] - _KEPT_SILENCE_S, 0) if request.trim else 0 for name in _SILENCES)
            clip = Clip(
                id=row["id"],
                text=row.get(cleaned) or transcript,
                transcript=transcript,
                speaker=" ".join((row.get("speaker") or "").split()) or NO_SPEAKER,
                language=request.language or row.get("language"),
                side=_SIDES.get(side, "test"),
                source=source,
                trim_s=(start_s, end_s),
                rate=rate or source.rate,
                frames=round((source.duration_s - start_s - end_s) * (rate or source.rate)),
                phonemes=row.get(spoken),
            )
            clips.append(clip)
    for clip, name in zip(clips, safe_names([clip.id for clip in clips]), strict=True):
        clip.name = name
    return clips


def _cleaned_columns(dataset: StoredDataset) -> tuple[str, str]:
    """The column with the cleaned text, and the one with phonemes. The kind ``plain`` makes one or the other."""
    settings = dataset.info.settings_of("clean_text")
    if settings.get("kind") != "plain":
        return "", ""
    return ("", "clean_text") if any(step.startswith("espeak") for step in settings["clean"]) else ("clean_text", "")


def safe_names(labels: Sequence[str]) -> list[str]:
    """Letters and digits of any script stay, and the rest is escaped as in a URL, so distinct labels stay distinct.

    Names that are too long, or that differ only in what a file system may ignore, end in a hash.
    """
    names = [_DOUBTFUL.sub(_escaped, label) for label in labels]
    folded = [unicodedata.normalize("NFC", name).casefold() for name in names]
    counts = Counter(folded)
    for at, name in enumerate(names):
        if counts[folded[at]] > 1 or len(name.encode()) > _MAX_NAME_BYTES:
            start = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
            names[at] = f"{start}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return names


def _escaped(match: re.Match[str]) -> str:
    char = match[0]
    if char.isascii():
        return f"%{ord(char):02X}"
    return char if unicodedata.category(char)[0] in "LMN" else quote(char)
