"""Orpheus: each row's text and codes as one sequence of its language model's ids, for Hugging Face datasets."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ttsray.core.batching import batched
from ttsray.targets.clips.codes import CODES, require_codes
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.export.commands import checkout
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_TEXT = "text_tokens"
_BEGIN_TEXT, _END_TEXT = 128_000, 128_009
_START_SPEECH, _END_SPEECH, _START_HUMAN, _END_HUMAN, _START_AI, _END_AI = range(128_257, 128_263)
_FIRST_CODES = 128_266 + 4096 * np.arange(7)
"""The id of code 0, for each place in a frame."""
_CONTEXT = 2048

_FILE = "data/train-00000-of-00001.parquet"
_SCHEMA = pa.schema(
    {"input_ids": pa.list_(pa.int32()), "labels": pa.list_(pa.int64()), "attention_mask": pa.list_(pa.int8())}
)
_GROUP_ROWS = 1000


class OrpheusLayout(ClipLayout):
    trainer = "Orpheus"
    rate = None
    writes_audio = False
    has_lines = False
    as_spoken = False

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        require_codes(request, self.trainer, "orpheus", "snac", [_TEXT])

    def stored_warnings(self) -> Iterator[tuple[str, str]]:
        too_long = f"more than the {_CONTEXT:,} tokens that Unsloth's notebook takes, if that is your trainer"
        foreign = f"the text's ids do not begin with {_BEGIN_TEXT}, so text.model is not Orpheus's tokenizer"
        for clip, row in self.stored([_TEXT, CODES]):
            if len(_sequence(row)) > _CONTEXT:
                yield clip.id, too_long
            if row[_TEXT][0] != _BEGIN_TEXT:
                yield clip.id, foreign

    def trainer_files(self) -> dict[str, Content]:
        return {_FILE: self._write_rows}

    def training_steps(self) -> list[str]:
        return [
            "Neither trainer pads, so keep the batch size at 1.",
            "Install Orpheus:",
            checkout("canopyai/Orpheus-TTS"),
            "  pip install torch transformers accelerate datasets trl wandb",
            "  pip install --no-build-isolation flash-attn",
            f"In finetune/config.yaml, set TTS_dataset to {self.to}, and train with:",
            "  cd finetune && accelerate launch train.py",
            "Or in Unsloth's notebook, skip the cell that tokenizes, and load:",
            f"  dataset = datasets.load_dataset({str(self.to)!r}, split='train')",
        ]

    def _write_rows(self, file: BinaryIO) -> None:
        sequences = (_sequence(row) for _, row in self.stored([_TEXT, CODES]))
        with pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
            for group in batched(sequences, _GROUP_ROWS):
                writer.write_table(pa.table([group, group, [np.ones_like(ids) for ids in group]], schema=_SCHEMA))


def _sequence(row: dict[str, Any]) -> np.ndarray:
    frames = np.array(row[CODES]).T
    frames = frames[np.diff(frames[:, 0], prepend=-1) != 0]  # Orpheus was trained without repeats of a coarse code
    prompt = [_START_HUMAN, *row[_TEXT], _END_TEXT, _END_HUMAN, _START_AI, _START_SPEECH]
    return np.concatenate([prompt, (frames + _FIRST_CODES).ravel(), [_END_SPEECH, _END_AI]])
