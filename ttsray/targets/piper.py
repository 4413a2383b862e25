"""Piper: one list, from which it holds out clips itself."""

import contextlib
import csv
import functools
import hashlib
import json
import shlex

import pyarrow as pa

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import csv_line
from ttsray.targets.clips.rows import ClipList, ExportClip
from ttsray.targets.export.layout import Content

_LIST = "metadata.csv"
_VOICES = {"en": "en-us", "zh": "cmn"}
_REGIONAL_VOICES = ("en-gb", "pt-br")
_PHONEMIZERS = {"ja": "japanese", "he": "hebrew", "th": "thai"}
"""Piper's own, for scripts that espeak-ng misreads."""


class Piper(ClipLayout):
    trainer = "Piper"
    rate = 22_050
    needs_language = True

    def trainer_files(self) -> dict[str, Content]:
        return {_LIST: map(self._line, self._in_order)}

    def earlier_numbers(self) -> dict[str, int]:
        """Piper numbers the speakers as they first appear in the list."""
        with contextlib.suppress(OSError, ValueError, csv.Error), (self.to / _LIST).open(encoding="utf-8") as lines:
            labels = dict.fromkeys(row[1] for row in csv.reader(lines, delimiter="|") if len(row) == 3)
            return {label: number for number, label in enumerate(labels)}
        return {}

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.language and clip.spoken != self.language:
            return f"Piper reads all text as {self.language}, and this is {clip.spoken}"
        return super().unfit(clip)

    def settings(self) -> list[str]:
        tag = next(clip.tag for clip in self.clips if clip.spoken == self.language)
        options = {
            "data.csv_path": self.to / _LIST,
            "data.audio_dir": self.to,
            "data.cache_dir": self.to / f"cache-{self._state()}",
            "data.config_path": self.to / "config.json",
            "data.voice_name": self.to.name,
            "data.espeak_voice": tag if tag in _REGIONAL_VOICES else _VOICES.get(self.language, self.language),
            **({"data.phoneme_type": _PHONEMIZERS[self.language]} if self.language in _PHONEMIZERS else {}),
            "model.sample_rate": self.clips.first.rate,
            "model.num_speakers": len(self.speakers),
        }
        lines = [
            "  python -m piper.train fit",
            *(f"    --{key} {shlex.quote(str(value))}" for key, value in options.items()),
        ]
        return [*self._renumbering(), "Train with:", " \\\n".join(lines)]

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

    def _state(self) -> str:
        """Piper's cache goes by row number and text, and would miss other audio. So each state gets its own."""
        state = hashlib.sha256(b"[[")  # as ``digest`` of the list of these pairs
        for number, clip in enumerate(self._in_order):
            state.update(f"{', ' if number else ''}{json.dumps([clip.key, self._line(clip)])}".encode())
        state.update(b"]]")
        return state.hexdigest()[:8]

    def _line(self, clip: ExportClip) -> str:
        return csv_line(self.file(clip), *([clip.speaker] if len(self.speakers) > 1 else []), clip.text)
