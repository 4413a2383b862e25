"""An RVC experiment's ``filelist.txt``. Every row is checked when it is opened, and nothing is ever written."""

import csv
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import webencodings

from ttsray.core.errors import UsageError
from ttsray.train.rvc.spectrogram import FRAMINGS

MAX_FRAMES = 900
"""The trainers cut every item to this length."""

_TRACKS_BY_FIELD_COUNT = {
    3: (),
    4: ("energy",),
    5: ("pitch_coarse", "pitch_hz"),
    6: ("pitch_coarse", "pitch_hz", "energy"),
}
_FIELDS = "wav|content|coarse pitch|pitch in Hz|energy|speaker, where pitch and energy are optional"


class _Row(NamedTuple):
    line: int
    paths: list[str]
    speaker_id: int


class _BadRow(Exception):
    pass


class Filelist:
    """Items are dicts of arrays, under the column names of a prepared dataset."""

    def __init__(self, path: Path, sample_rate: int | None) -> None:
        self._path = path
        self._rows = self._parse()
        self.tracks = _TRACKS_BY_FIELD_COUNT[len(self._rows[0].paths) + 1]
        self._root = self._find_root()
        with self._naming(self._rows[0].line), self._open_audio(self._rows[0]) as audio:
            self.sample_rate: int = sample_rate or _configured_rate(path.with_name("config.json")) or audio.samplerate
            if self.sample_rate not in FRAMINGS:
                raise _BadRow(
                    f"the sample rate is {self.sample_rate} Hz, and RVC takes {', '.join(map(str, FRAMINGS))}"
                )
            self._width = self._map_array(self._rows[0].paths[1], dimensions=2).shape[1]

        frames = np.array([self._count_frames(row) for row in self._rows])
        long = np.flatnonzero(frames > MAX_FRAMES)
        if len(long):
            warnings.warn(
                f"{len(long):,} clips of {path} are cut to {MAX_FRAMES} frames, as the trainers do, and lose the rest. "
                f"The first is on line {self._rows[long[0]].line}.",
                stacklevel=3,
            )
        self.lengths = frames.clip(max=MAX_FRAMES)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = self._rows[index]
        with self._naming(row.line):
            with self._open_audio(row) as audio:
                item = {"waveform": audio.read(dtype="float32")}
            item["content"] = self._map_array(row.paths[1], dimensions=2).astype(np.float32)
            for name, path in zip(self.tracks, row.paths[2:], strict=True):
                item[name] = self._map_track(path, self.lengths[index]).astype(np.float32)
            for values, path in zip(item.values(), row.paths, strict=True):
                if not np.isfinite(values).all():
                    raise _BadRow(f"{path} holds NaN or infinity")
            if "pitch_coarse" in item and not np.isin(item["pitch_coarse"], np.arange(256)).all():
                raise _BadRow(f"{row.paths[2]} is no coarse pitch (whole numbers up to 255). The order is {_FIELDS}")
        return {name: np.asarray(values) for name, values in item.items()} | {"speaker_id": row.speaker_id}

    def _parse(self) -> list[_Row]:
        try:
            text, _ = webencodings.decode(self._path.read_bytes(), webencodings.UTF8, errors="strict")
        except UnicodeDecodeError as error:
            raise UsageError(f"{self._path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
        separator = next((mark for mark in "|\t;," if mark in text), "|")  # a spreadsheet saves with its own
        rows: list[_Row] = []
        for line, written in enumerate(re.split(r"\r\n|\r|\n", text), 1):
            entry = written.strip().rstrip(f"{separator} ")
            if not entry:
                continue
            with self._naming(line):
                *paths, speaker = (field.strip() for field in next(csv.reader([entry], delimiter=separator)))
                if len(paths) + 1 not in _TRACKS_BY_FIELD_COUNT:
                    raise _BadRow(f"{entry[:80]!r} is not a row of 3 to 6 fields with | between them: {_FIELDS}")
                if rows and len(paths) != len(rows[0].paths):
                    raise _BadRow(
                        f"it has {len(paths) + 1} fields, and line {rows[0].line} has {len(rows[0].paths) + 1}"
                    )
                if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", speaker):
                    raise _BadRow(f"the speaker id {speaker!r} is not a whole number from 0 up")
                rows.append(_Row(line, [path.replace("\\", "/") for path in paths], int(float(speaker))))
        if not rows:
            raise UsageError(f"{self._path} has no rows.")
        return rows

    def _find_root(self) -> Path:
        """Relative paths start at the trainer's working directory, which lies above its experiments."""
        first = self._rows[0].paths[0]
        return next((root for root in (Path.cwd(), *self._path.parents) if (root / first).is_file()), Path.cwd())

    def _count_frames(self, row: _Row) -> int:
        with self._naming(row.line):
            with self._open_audio(row) as audio:
                rate, channels, samples = audio.samplerate, audio.channels, audio.frames
            if rate != self.sample_rate:
                raise _BadRow(f"{row.paths[0]} is at {rate} Hz, and the sample rate must be {self.sample_rate} Hz")
            if channels != 1:
                raise _BadRow(f"{row.paths[0]} has {channels} channels, and must be mono")
            size, hop, _ = FRAMINGS[rate]
            content_frames, width = self._map_array(row.paths[1], dimensions=2).shape
            if width != self._width:
                raise _BadRow(f"{row.paths[1]} is {width} wide, and line {self._rows[0].line} has {self._width}")
            if samples <= (size - hop) // 2 or not content_frames:
                raise _BadRow(f"the clip is too short: {samples} samples and {content_frames} content frames")
            frames = min(2 * content_frames, samples // hop)
            for path in row.paths[2:]:
                self._map_track(path, min(frames, MAX_FRAMES))
            return int(frames)

    def _open_audio(self, row: _Row) -> soundfile.SoundFile:
        return soundfile.SoundFile(self._locate(row.paths[0]))

    def _map_array(self, path: str, dimensions: int) -> np.ndarray:
        try:
            array = np.lib.format.open_memmap(self._locate(path), "r")
        except ValueError as error:
            raise _BadRow(f"{path} is not a whole .npy file of numbers ({error})") from error
        if array.ndim != dimensions or array.dtype.kind not in "iuf":
            raise _BadRow(f"{path} holds {array.dtype} {list(array.shape)}, not numbers in {dimensions} dimension(s)")
        return array

    def _map_track(self, path: str, frames: int) -> np.ndarray:
        track = self._map_array(path, dimensions=1)
        if len(track) < frames:
            raise _BadRow(f"{path} is too short: {len(track)} frames of pitch or energy for a clip of {frames}")
        return track

    def _locate(self, path: str) -> Path:
        located = self._root / path
        if not located.is_file():
            raise _BadRow(f"there is no file {str(located)!r}")
        return located

    @contextmanager
    def _naming(self, line: int) -> Iterator[None]:
        try:
            yield
        except (_BadRow, OSError, csv.Error, soundfile.LibsndfileError) as error:
            raise UsageError(f"{self._path}, line {line}: {str(error).rstrip('.')}.") from error


def read_json_object(path: Path) -> dict[str, Any]:
    """One of the trainer's JSON files, or nothing if it is not there."""
    try:
        fields = json.loads(path.read_bytes()) if path.exists() else {}
    except (ValueError, OSError) as error:
        raise UsageError(f"{path} cannot be read as JSON ({error}). Mend it, or move it away.") from error
    if not isinstance(fields, dict):
        raise UsageError(f"{path} must hold a JSON object. Mend it, or move it away.")
    return fields


def _configured_rate(path: Path) -> int | None:
    data = read_json_object(path).get("data")
    rate = data.get("sample_rate", data.get("sampling_rate")) if isinstance(data, dict) else None
    if rate is not None and not isinstance(rate, int):
        raise UsageError(f"{path} gives the sample rate as {rate!r}. Write a whole number, such as 40000.")
    return rate
