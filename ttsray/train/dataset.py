"""Random access to a prepared dataset."""

import hashlib
import math
import os
import warnings
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import Dataset

from ttsray.audio import stored as stored_audio
from ttsray.core import storage
from ttsray.core.arrays import to_array
from ttsray.core.columns import Column
from ttsray.core.errors import Rejection, TtsrayError, UsageError
from ttsray.core.rows import STAMPS
from ttsray.store.corrections.pending import refuse_pending
from ttsray.store.dataset import DatasetInfo, StoredDataset, read_latest
from ttsray.store.select import Selection, describe_left_out
from ttsray.train import batch_context
from ttsray.train.arguments import check_index, whole_number
from ttsray.train.collate import PaddingCollator
from ttsray.train.rows import Rows
from ttsray.train.streaming.rows import StreamedRows, StreamSettings

_WAVEFORM = "waveform"
_AS_PUBLISHED = "To resume a run on the rows that it had, pass as_published=True."
_TO_KEEP_FLAGGED = "To train on them too, pass keep_flagged=True."
_TO_KEEP_HELD_OUT = 'To train on them too, pass split="all".'


class SpeechDataset(Dataset[dict[str, Any]]):
    """The rows of a prepared dataset, in order of id, as they were when it was opened.

    An item is a dict. Arrays are tensors (integers as int64); the rest are plain Python values.

    ``columns`` narrows an item. ``where``, ``without_flags`` and ``split`` select rows, as ``ttsray export`` does.
    Rows that are flagged as wrong are left out, with a warning, unless ``keep_flagged`` is set. So are the source's dev
    and test rows, unless ``split`` or a filter names them: ``split="all"`` gives every side.
    A dataset whose corrections no update has applied is refused, unless ``as_published`` is set.
    With ``prompt="other"``, the prompt and the embedding come from another selected clip of the same speaker, drawn
    from ``seed`` and the epoch. A clip with no such partner keeps its own. Clips with no speaker label have no
    partner, unless ``one_speaker`` says that they are all one voice.

    With ``sample_rate``, an item's ``waveform`` is the clip at that rate, read from the corpus each time.

    With ``cache_gb``, the dataset is streamed: ``SpeechLoader`` fetches it a window at a time, within that much disk.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        *,
        columns: Sequence[str] | None = None,
        prompt: Literal["own", "other"] = "own",
        one_speaker: bool = False,
        seed: int = 0,
        where: str | Sequence[str] = (),
        without_flags: str | Sequence[str] = (),
        keep_flagged: bool = False,
        as_published: bool = False,
        split: Literal["train", "valid", "all"] | None = None,
        valid_fraction: float = 0.02,
        split_by: Literal["clip", "speaker"] = "clip",
        cache_dir: str | os.PathLike[str] | None = None,
        cache_gb: float | None = None,
        sample_rate: int | None = None,
    ) -> None:
        if prompt not in ("own", "other"):
            raise UsageError(f'prompt={prompt!r} is not known. Use "own" or "other".')
        selection = Selection(where, without_flags, split, valid_fraction, split_by, bool(keep_flagged))
        self._rate = None if sample_rate is None else whole_number("sample_rate", sample_rate)
        if self._rate is not None and not 1_000 <= self._rate <= 192_000:
            raise UsageError(f"sample_rate={sample_rate} must lie between 1000 and 192000.")
        if cache_gb is not None and not (isinstance(cache_gb, Real) and 0 < float(cache_gb) < math.inf):
            raise UsageError(f"cache_gb={cache_gb!r} must be a number of gigabytes above 0, such as 50.")
        folder = storage.cache_folder() if cache_dir is None else Path(storage.absolute(cache_dir))

        def open_rows(stored: StoredDataset) -> Rows | StreamedRows:
            stored.require_rows()
            if not as_published:
                refuse_pending(stored, _AS_PUBLISHED)
            self.columns = _choose_columns(stored, columns, {_WAVEFORM} if self._rate else set())
            self._prompt_columns = _choose_prompt_columns(stored, self.columns) if prompt == "other" else ()
            names = ["id", *self.columns]
            if self._rate:
                names += _choose_columns(stored, stored_audio.COLUMNS, set())
            if cache_gb is None:
                return Rows(stored, [*names, "speaker"] if self._prompt_columns else names, selection, folder)
            speakers = bool(one_speaker) if self._prompt_columns else None
            settings = StreamSettings(tuple(dict.fromkeys(names)), selection, speakers, float(cache_gb))
            return StreamedRows(stored, settings, folder)

        self._rows = read_latest(out, open_rows)
        stored = self._rows.dataset
        for line in describe_left_out(self._rows.left_out, _TO_KEEP_FLAGGED, _TO_KEEP_HELD_OUT):
            warnings.warn(f"{stored.location}: {line}", stacklevel=2)
        declared = {name: column for name, column in stored.columns.items() if name in self.columns}
        self._arrays = {name: column for name, column in declared.items() if column.shape}
        if self._rate:
            declared[_WAVEFORM] = Column(_WAVEFORM, "float32", (None,), frames_per_s=self._rate)
        self.collate = PaddingCollator(declared)
        self._seed = whole_number("seed", seed)
        self._one_speaker = one_speaker
        self._epoch = torch.zeros((), dtype=torch.int64)
        if self._prompt_columns:
            self._prepare_prompts()
            self._warn_of_lone_clips()

    @property
    def info(self) -> DatasetInfo:
        """What ``dataset.json`` held: ``vocab_sizes``, ``pad_ids``, ``recipe`` and the rest."""
        return self._rows.dataset.info

    @property
    def lengths(self) -> np.ndarray:
        """Each item's number of frames in the length column or, without one, of 10 ms frames. Read-only."""
        return self._rows.lengths

    @property
    def stored_columns(self) -> tuple[str, ...]:
        """Every name that ``columns`` could have chosen."""
        return _choose_columns(self._rows.dataset, None, set())

    @property
    def _streamed(self) -> list[tuple[int, StreamedRows]]:
        """For the loader: the streamed parts, each with the index of its first item."""
        return [(0, self._rows)] if isinstance(self._rows, StreamedRows) else []

    def set_epoch(self, epoch: int) -> None:
        """Redraw the prompts. It reaches DataLoader workers, persistent ones too: call it before each epoch's loop."""
        self._epoch.fill_(whole_number("epoch", epoch))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = check_index(index, len(self))
        item = self._read(index, self.columns)
        if self._rate:
            item[_WAVEFORM] = self._read_waveform(index, self._rate)
        if self._prompt_columns:
            prompt = self._read(self._draw_partner(index), [*self._prompt_columns, "id"])
            prompt["prompt_id"] = prompt.pop("id")
            item |= prompt
        return item

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_speakers"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._prompt_columns:
            self._prepare_prompts()

    def _read(self, index: int, names: Sequence[str]) -> dict[str, Any]:
        cells = self._rows.cells(index, names)
        return {
            name: _to_tensor(cell, self._arrays[name]) if name in self._arrays else cell.as_py()
            for name, cell in cells.items()
        }

    def _read_waveform(self, index: int, rate: int) -> torch.Tensor:
        row = self._read(index, ["id", *stored_audio.COLUMNS])
        clip = stored_audio.StoredClip.of(row)
        try:
            return torch.tensor(clip.at_rate(clip.read(), rate))
        except Rejection as fault:
            advice = "Put the audio back, or run prepare again."
            raise TtsrayError(f"There is no waveform for {row['id']!r}: {fault.detail}. {advice}") from None

    def _prepare_prompts(self) -> None:
        self._epoch.share_memory_()
        self._speakers = self._rows.speakers(self._one_speaker)

    def _draw_partner(self, index: int) -> int:
        context = batch_context.CURRENT.get()
        epoch = context.epoch if context else int(self._epoch)
        draw = int.from_bytes(hashlib.blake2b(f"{self._seed} {epoch} {index}".encode(), digest_size=8).digest())
        if isinstance(self._rows, StreamedRows):
            return self._rows.nearby_speakers().partner(index, draw)
        return self._speakers.partner(index, draw)

    def _warn_of_lone_clips(self) -> None:
        is_lone = self._speakers.size == 1
        if lone := np.count_nonzero(is_lone):
            message = f"{lone:,} of {len(self):,} clips keep their own prompt: no other clip has their speaker label."
            # Lone clips share a place among the speakers only if they have no label.
            if len(np.unique(self._speakers.start[is_lone])) < lone:
                message += " If the clips with no label are all one voice, pass one_speaker=True."
            warnings.warn(message, stacklevel=3)


def _choose_columns(stored: StoredDataset, columns: Sequence[str] | None, made: set[str]) -> tuple[str, ...]:
    """``made`` names what an item gets in another way."""
    fields = [name for name in stored.schema().names if name not in STAMPS]
    if isinstance(columns, str):
        columns = [columns]
    names = [name for name in dict.fromkeys(fields if columns is None else columns) if name not in made]
    if unknown := [name for name in names if name not in fields]:
        raise UsageError(f"{stored.location} has no column {unknown[0]!r}. Choose from: {', '.join(fields)}.")
    return tuple(names)


def _choose_prompt_columns(stored: StoredDataset, names: Sequence[str]) -> tuple[str, ...]:
    prompts = [name for name, column in stored.columns.items() if column.role in ("prompt", "voice")]
    chosen = tuple(name for name in prompts if name in names)
    if not chosen:
        what = " and ".join(prompts) or "prompts and speaker embeddings"
        raise UsageError(f'prompt="other" replaces {what}, and these items have neither. Leave it out.')
    return chosen


def _to_tensor(cell: pa.Scalar, column: Column) -> torch.Tensor:
    """Always a copy. An array that the source leaves out has no frames."""
    array = to_array(cell)
    if array is None:
        array = np.zeros([size or 0 for size in column.shape])
    return torch.from_numpy(array.astype(np.int64 if column.holds_integers else column.dtype))
