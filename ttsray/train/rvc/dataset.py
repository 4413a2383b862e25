"""The items and batches that RVC's trainers take, from a prepared dataset or from an existing ``filelist.txt``."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import INFO_NAME, open_dataset
from ttsray.train.arguments import check_index, whole_number
from ttsray.train.dataset import SpeechDataset
from ttsray.train.rvc.filelist import MAX_FRAMES, Filelist
from ttsray.train.rvc.spectrogram import FRAMINGS, spectrogram
from ttsray.train.streaming.rows import StreamedRows

_PITCH = ("pitch_coarse", "pitch_hz")


class RVCDataset(Dataset[tuple[Tensor, ...]]):
    """An item is ``(spec, wav, phone, [pitch, pitchf,] sid[, energy])``, and ``lengths`` holds its frame count.

    ``source`` is a dataset prepared with the rvc recipe, a ``filelist.txt``, or the experiment folder that holds one.
    ``pitch`` and ``energy`` follow the source unless given. Audio at another rate than ``sample_rate`` is an error.
    The other arguments are those of ``SpeechDataset``, and apply to a prepared dataset only.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        pitch: bool | None = None,
        energy: bool | None = None,
        sample_rate: int | None = None,
        where: str | Sequence[str] = (),
        without_flags: str | Sequence[str] = (),
        keep_flagged: bool = False,
        as_published: bool = False,
        split: Literal["train", "valid", "all"] | None = None,
        valid_fraction: float = 0.02,
        split_by: Literal["clip", "speaker"] = "clip",
        cache_dir: str | os.PathLike[str] | None = None,
        cache_gb: float | None = None,
    ) -> None:
        location = storage.absolute(source)
        sample_rate = None if sample_rate is None else whole_number("sample_rate", sample_rate, 1)
        self._rows: Filelist | SpeechDataset
        if filelist := _find_filelist(location):
            if where or without_flags or split not in (None, "all"):
                raise UsageError(f"{filelist} is a file list. where, without_flags and split need a prepared dataset.")
            self._rows = Filelist(filelist, sample_rate)
            self._tracks = _choose_tracks(self._rows.tracks, pitch, energy, str(filelist))
            self.sample_rate = self._rows.sample_rate
        else:
            stored = open_dataset(location).schema().names
            if "waveform" not in stored or "content" not in stored or "speaker_id" not in stored:
                raise UsageError(f"{location} is not a voice-conversion dataset. Prepare one with --recipe rvc.")
            self._tracks = _choose_tracks(stored, pitch, energy, location)
            self._rows = SpeechDataset(
                location,
                columns=["waveform", "content", "speaker_id", *self._tracks],
                where=where,
                without_flags=without_flags,
                keep_flagged=keep_flagged,
                as_published=as_published,
                split=split,
                valid_fraction=valid_fraction,
                split_by=split_by,
                cache_dir=cache_dir,
                cache_gb=cache_gb,
            )
            self.sample_rate = self._rows.info.recipe["audio"]["sample_rate"]
            if sample_rate not in (None, self.sample_rate):
                raise UsageError(
                    f"{location} is at {self.sample_rate} Hz, not {sample_rate} Hz. "
                    f"Prepare it with --set audio.sample_rate={sample_rate}."
                )
            if self.sample_rate not in FRAMINGS:
                raise UsageError(
                    f"{location} is at {self.sample_rate} Hz, and RVC takes {', '.join(map(str, FRAMINGS))}."
                )
        self._lengths = self._rows.lengths.clip(max=MAX_FRAMES)
        self._lengths.flags.writeable = False
        self.collate = RVCCollator()

    @property
    def lengths(self) -> np.ndarray:
        return self._lengths

    @property
    def _streamed(self) -> list[tuple[int, StreamedRows]]:
        return self._rows._streamed if isinstance(self._rows, SpeechDataset) else []

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        row = self._rows[check_index(index, len(self))]
        wav = torch.as_tensor(row["waveform"])
        spec = torch.from_numpy(spectrogram(wav.numpy(), self.sample_rate))
        phone = torch.as_tensor(row["content"]).repeat_interleave(2, dim=0)[:MAX_FRAMES]
        frames = min(len(phone), spec.shape[1])
        if len(phone) != spec.shape[1]:
            spec, phone = spec[:, :frames].contiguous(), phone[:frames]
            wav = wav[: frames * FRAMINGS[self.sample_rate].hop]
        tracks = {name: torch.as_tensor(row[name])[:frames] for name in self._tracks}
        pitch = (tracks["pitch_coarse"].long(), tracks["pitch_hz"]) if "pitch_hz" in tracks else ()
        energy = (tracks["energy"],) if "energy" in tracks else ()
        return (spec, wav[None], phone, *pitch, torch.tensor([row["speaker_id"]]), *energy)


@dataclass(frozen=True)
class RVCCollator:
    """Makes ``(phone, phone_lengths, [pitch, pitchf,] spec, spec_lengths, wav, wav_lengths, sid[, energy])``.

    Rows are sorted longest first and padded with zeros. ``return_ids`` appends each row's position among the items.
    """

    return_ids: bool = False

    def __call__(self, items: Sequence[Sequence[Tensor]]) -> tuple[Tensor, ...]:
        sizes = {len(item) for item in items}
        if sizes not in ({4}, {5}, {6}, {7}) or isinstance(items[0], dict):
            raise UsageError("RVCCollator takes items of RVCDataset, all with the same choice of pitch and energy.")
        order = sorted(range(len(items)), key=lambda index: -items[index][0].shape[1])
        spec, wav, phone, *rest = zip(*(items[index] for index in order), strict=True)
        pitch, (sid, *energy) = (rest[:2], rest[2:]) if len(rest) > 2 else ([], rest)
        return (
            pad_sequence(list(phone), batch_first=True),
            torch.tensor([len(row) for row in phone]),
            *(pad_sequence(list(track), batch_first=True) for track in pitch),
            *_pad_last(spec),
            *_pad_last(wav),
            torch.cat(sid),
            *(pad_sequence(list(track), batch_first=True) for track in energy),
            *([torch.tensor(order)] if self.return_ids else []),
        )


def _pad_last(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    lengths = [row.shape[1] for row in rows]
    padded = rows[0].new_zeros(len(rows), len(rows[0]), max(lengths))
    for target, row in zip(padded, rows, strict=True):
        target[:, : row.shape[1]] = row
    return padded, torch.tensor(lengths)


def _find_filelist(location: str) -> Path | None:
    """None for a prepared dataset."""
    if storage.is_remote(location) or storage.stat(f"{location}/{INFO_NAME}"):
        return None
    for path in (Path(location), Path(location, "filelist.txt")):
        if path.is_file():
            return path
    raise UsageError(f"{location} is neither a prepared dataset nor a filelist.txt, nor a folder that holds one.")


def _choose_tracks(present: Sequence[str], pitch: bool | None, energy: bool | None, source: str) -> tuple[str, ...]:
    chosen: tuple[str, ...] = ()
    for argument, wanted, names in (("pitch", pitch, _PITCH), ("energy", energy, ("energy",))):
        if wanted and names[0] not in present:
            raise UsageError(f"{argument}=True, and {source} has no {argument}. Leave the argument out.")
        if wanted or (wanted is None and names[0] in present):
            chosen += names
    return chosen
