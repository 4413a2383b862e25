"""The page's sounds, as MP3, which every browser plays."""

import base64
import hashlib
import io
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import soundfile

from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.resample import resample
from ttsray.core import storage
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.wording import shorten
from ttsray.steps.speech.playback import Player
from ttsray.store.dataset import StoredDataset
from ttsray.store.workspace import STATE

_EXCERPT_S = 60  # a fault may lie anywhere in a clip, and few trainers take longer ones
_DECODED_S = 15
_BUDGET_BYTES = 7_000_000
_RATE = 22_050
_THREADS = 4
_Item = TypeVar("_Item")


class Excerpt(NamedTuple):
    mp3_base64: str
    note: str
    """For the listener. It says why, if there is nothing to play."""


_UNREAD = Excerpt("", "The last run loaded no model. To listen to this clip, run ttsray report.")


class Excerpts:
    """Of one page. Without ``read_audio`` those of the last page are used again, and no model is loaded."""

    def __init__(self, dataset: StoredDataset, read_audio: bool) -> None:
        self._memo = f"{dataset.location}/{STATE}/excerpts"
        self._read_audio = read_audio
        self._last = _recalled(self._memo)
        self._room = _BUDGET_BYTES
        self._made: dict[str, Excerpt] = {}

    def of_rows(self, rows: Sequence[Mapping[str, Any]]) -> list[Excerpt]:
        """Kept or rejected ones."""
        refs = [AudioRef._make(row.get(column) for column in AUDIO_REF_COLUMNS) for row in rows]
        keys = [row.get("audio_stamp") or json.dumps(ref) for row, ref in zip(rows, refs, strict=True)]
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(self._of_row, keys, refs))

    def _of_row(self, key: str, ref: AudioRef) -> Excerpt:
        known = None if self._read_audio else self._last.get(key)
        self._made[key] = known if known and not known.note else _read(ref)  # an earlier release cut sooner
        return self._made[key]

    def of_codes(self, player: Player, codes: np.ndarray) -> Excerpt:
        key = hashlib.sha256(player.fingerprint.encode() + codes.tobytes()).hexdigest()
        if key in self._last or not self._read_audio:
            sound = self._last.get(key, _UNREAD)
        elif player.problem:
            return Excerpt("", shorten(player.problem, 400))
        else:
            sound = Excerpt(_mp3_base64(*player.play(codes, _DECODED_S)), "")
        self._made[key] = sound
        return sound

    def fitted(self, sound: Excerpt, times: int = 1) -> Excerpt:
        """Take the room to embed it so many times, if that is left."""
        if len(sound.mp3_base64) * times > self._room:
            return Excerpt("", "The page has no room for this audio.")
        self._room -= len(sound.mp3_base64) * times
        return sound

    def remember(self) -> None:
        """This page's sounds alone, so that none stays of a clip that was dropped since."""
        sounds = {key: sound for key, sound in self._made.items() if sound.mp3_base64}
        storage.write_bytes(self._memo, json.dumps(sounds, sort_keys=True).encode())


def in_turn(lists: Iterable[Sequence[_Item]]) -> list[_Item]:
    """The first item of each list, then the second of each, so that all get a share of the page's room."""
    items: list[_Item] = []
    for turn in itertools.zip_longest(*lists):
        items += [item for item in turn if item is not None]
    return items


def _recalled(memo: str) -> dict[str, Excerpt]:
    try:
        return {key: Excerpt(*sound) for key, sound in json.loads(storage.read_bytes(memo)).items()}
    except (FileNotFoundError, ValueError):  # it only saves work
        return {}


def _read(ref: AudioRef) -> Excerpt:
    """The start of a clip, at its own level."""
    if not ref.location:
        return Excerpt("", "The dataset does not say where the audio is.")
    try:
        header = read_header(ref)
        samples, rate = decode(ref, frames=_EXCERPT_S * header.sample_rate)
    except Rejection as rejection:
        return Excerpt("", f"The audio cannot be played: {shorten(rejection.detail, 300)}.")
    if not len(samples):
        return Excerpt("", "The audio cannot be played: the file is now empty.")
    note = f"First {_EXCERPT_S} s. ttsray review plays it whole." if header.duration_s > _EXCERPT_S else ""
    return Excerpt(_mp3_base64(samples, rate), note)


def _mp3_base64(samples: np.ndarray, rate: int) -> str:
    samples = resample(np.clip(np.nan_to_num(samples), -1, 1), rate, _RATE)
    file = io.BytesIO()
    soundfile.write(file, samples, _RATE, format="MP3", bitrate_mode="VARIABLE", compression_level=0.7)
    return base64.b64encode(file.getvalue()).decode()
