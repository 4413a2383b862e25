"""Piper: one list, from which it holds out clips itself."""

import contextlib
import csv
import functools
import math

import pyarrow as pa

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import csv_line
from ttsray.targets.clips.rows import ClipList, ExportClip
from ttsray.targets.clips.voices import VOICES, voice_of
from ttsray.targets.export.commands import checkout, command, options
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_LIST = "metadata.csv"
_PHONEMIZERS = {"ja": "japanese", "he": "hebrew", "th": "thai"}
"""Piper's own, for scripts that espeak-ng misreads."""
_EXTRAS = {"ja": "train,ja", "th": "train,th"}
_SEGMENT_SAMPLES = 8192
_FEW_CLIPS = 20


class Piper(ClipLayout):
    trainer = "Piper"
    rate = 22_050
    needs_language = True

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        # Each step cuts a segment out of each clip, and fails on a batch in which none is that long.
        self.seconds = _SEGMENT_SAMPLES / (request.sample_rate or self.rate), math.inf

    def trainer_files(self) -> dict[str, Content]:
        return {_LIST: map(self._line, self._in_order)}

    def earlier_numbers(self) -> dict[str, int]:
        """Piper numbers the speakers as they first appear in the list."""
        with contextlib.suppress(OSError, ValueError, csv.Error), (self.to / _LIST).open(encoding="utf-8") as lines:
            labels = dict.fromkeys(row[1] for row in csv.reader(lines, delimiter="|") if len(row) == 3)
            return {label: number for number, label in enumerate(labels)}
        return {}

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.language and clip.language_code not in VOICES:
            return f"Piper has no voice for the language {clip.language_code}: name a related one with --language"
        return self.other_language(clip) or super().unfit(clip)

    def training_steps(self) -> list[str]:
        values = {
            "data.csv_path": self.to / _LIST,
            "data.audio_dir": self.to,
            "data.cache_dir": self.cache_folder((clip.key, self._line(clip)) for clip in self._in_order),
            "data.config_path": self.to / "config.json",
            "data.voice_name": self.to.name,
            "data.espeak_voice": voice_of(self.language_tag),
        }
        if self.language in _PHONEMIZERS:
            values["data.phoneme_type"] = _PHONEMIZERS[self.language]
        if 2 < len(self.clips) < _FEW_CLIPS:  # by default it would validate on none, and hold back five for tests
            values |= {"data.validation_split": round(1.5 / len(self.clips), 2), "data.num_test_examples": 1}
        values |= {"model.sample_rate": self.clips.first.rate, "model.num_speakers": len(self.speakers)}
        return [
            *self._renumbering(),
            "Install Piper from its checkout, since its wheel lacks the alignment kernel. This needs a C compiler:",
            checkout("OHF-Voice/piper1-gpl"),
            f"  pip install scikit-build cmake ninja -e '.[{_EXTRAS.get(self.language, 'train')}]'",
            "  ./build_monotonic_align.sh && python setup.py build_ext --inplace",
            "Piper downloads a model to rate its samples, and without a network it stops after one epoch. Train with:",
            command("python -m piper.train fit", options(values)),
        ]

    @functools.cached_property
    def _in_order(self) -> ClipList:
        """By the speakers' numbers, so that Piper gives each the one that it had."""
        numbers = self.speaker_numbers
        self.database.add("numbers", pa.table({"label": list(numbers), "number": list(numbers.values())}))
        return ClipList(self.database, "(SELECT number FROM numbers WHERE label = speaker), name")

    def _renumbering(self) -> list[str]:
        """Piper has no way to keep the number of a speaker with no clip."""
        numbers = [self.speaker_numbers[label] for label in self.speakers]
        if len(numbers) == 1 or max(numbers) < len(numbers):
            return []
        return ["A speaker has left the list, so Piper numbers the later ones anew. Resume no earlier checkpoint."]

    def _line(self, clip: ExportClip) -> str:
        return csv_line(self.file(clip), *([clip.speaker] if len(self.speakers) > 1 else []), clip.text)
