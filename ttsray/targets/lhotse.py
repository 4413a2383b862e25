"""Lhotse: one set of cuts, each with its recording and its supervision."""

import gzip
from typing import BinaryIO

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_LIST = "cuts.jsonl.gz"


class Lhotse(ClipLayout):
    trainer = "Lhotse"
    rate = None
    has_sides = True
    has_lines = False
    needs_text = False

    def trainer_files(self) -> dict[str, Content]:
        return {_LIST: self._write_cuts}

    def training_steps(self) -> list[str]:
        return [
            "Install Lhotse:",
            "  pip install lhotse",
            "Load it with:",
            f"  cuts = lhotse.CutSet.from_file({str(self.to / _LIST)!r})",
            "  train = cuts.filter(lambda cut: cut.side == 'train')",
        ]

    def _write_cuts(self, file: BinaryIO) -> None:
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:  # with no time, equal cuts give equal bytes
            zipped.writelines(self._line(clip).encode() for clip in self.clips)

    def _line(self, clip: ExportClip) -> str:
        span = {"id": clip.id, "start": 0, "duration": clip.duration_s, "channel": 0}
        labels = {"text": clip.text, "speaker": clip.speaker, "language": clip.language}
        recording = {
            "id": clip.id,
            "sources": [{"type": "file", "channels": [0], "source": self.path(clip)}],
            "sampling_rate": clip.rate,
            "num_samples": clip.frames,
            "duration": clip.duration_s,
            "channel_ids": [0],
        }
        supervision = span | {"recording_id": clip.id} | {name: label for name, label in labels.items() if label}
        custom = {"side": clip.side}
        return json_line(**span, supervisions=[supervision], recording=recording, custom=custom, type="MonoCut")
