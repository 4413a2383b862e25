"""pocket-tts: lists with word times, since it cuts each clip between two words into a prompt and a target."""

import itertools
import math
from collections.abc import Iterator

import yaml

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.model_files import file_or_within
from ttsray.steps.text.sentencepiece_file import SentencePiece
from ttsray.steps.text.tokenize import TOKENS
from ttsray.targets.clips import word_times
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line, plain_marks
from ttsray.targets.clips.rows import ExportClip, has_word_times
from ttsray.targets.clips.word_times import TimedWord
from ttsray.targets.export.commands import checkout, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest
from ttsray.text.languages import LANGUAGES

_LISTS = {"train": "train.jsonl", "valid": "valid.jsonl", "test": "test.jsonl"}
_KIND = SentencePiece(vocab_size=None)
_CONFIG, _VOCABULARY = "finetune.yaml", _KIND.asset_name
_MODELS = {code: LANGUAGES[code].lower() for code in ("de", "es", "fr", "it", "nl", "pt")} | {"en": "english_2026-04"}
_LEAST_PART_S = 1
_BATCH, _CLIPS_A_STEP, _MOST_SORTED_BATCHES = 16, 64, 20


class PocketTts(ClipLayout):
    trainer = "pocket-tts"
    rate = 24_000
    has_sides = True
    has_lines = False
    seconds = (0, 30)
    outside_seconds = "cuts"

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        if not has_word_times(self.dataset):
            raise UsageError(
                f"pocket-tts needs the times of the words. Add them, and export again:\n  {self.word_times_command}"
            )
        self._vocabulary, name = _own_vocabulary(request)
        self._tokenizer = _KIND.open(self._vocabulary, name) if name else None
        self.needs_language = self._tokenizer is None

    def prepare(self) -> None:
        if self.needs_language and self.language not in _MODELS:
            raise UsageError(
                f"pocket-tts has no model for the language {self.language}, so it needs a vocabulary. Make one, "
                f"and export again with --models {_VOCABULARY}:\n  ttsray train-tokenizer "
                f"{quoted(self.dataset.location)} --kind sentencepiece --vocab-size 4000 --out {_VOCABULARY}"
            )

    def unfit(self, clip: ExportClip) -> str | None:
        if self._tokenizer and any(char.isalnum() for char in self._tokenizer.encode(clip.text).lost):
            return "the vocabulary lacks some of its letters"
        misread = self.other_language(clip) if self.needs_language else None
        return misread or super().unfit(clip)

    def stored_unfit(self) -> Iterator[tuple[str, str]]:
        return ((clip.id, "its words have no times") for clip, words in self._timed() if not words)

    def stored_warnings(self) -> Iterator[tuple[str, str]]:
        for clip, words in self._timed():
            cuts_s = ((one.end + other.start) / 2 for one, other in itertools.pairwise(words))
            if not any(_LEAST_PART_S <= cut_s <= clip.duration_s - _LEAST_PART_S for cut_s in cuts_s):
                yield clip.id, f"no space lies {_LEAST_PART_S} s from both ends, so the clip is its own prompt"

    def trainer_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {_LISTS[side]: self._lines(side) for side in self.filled_sides}
        files[_CONFIG] = [yaml.safe_dump(self._config(), sort_keys=False)]
        if self._tokenizer:
            files[_VOCABULARY] = lambda file: file.write(self._vocabulary)
        return files

    def training_steps(self) -> list[str]:
        lines = [
            "Accept the terms at https://huggingface.co/kyutai/pocket-tts. Only its checkout has the trainer:",
            checkout("kyutai-labs/pocket-tts"),
            "  pip install uv && uv sync && uv run hf auth login",
            "Train with:",
            f"  uv run training/train.py {quoted(self.to / _CONFIG)}",
        ]
        unused = f"{_CONFIG} skips validation, which takes a whole batch of {self._batch_size} clips."
        return [unused, *lines] if 0 < len(self.sides["valid"]) < self._batch_size else lines

    @property
    def _batch_size(self) -> int:
        """Its loader stops if it has fewer clips."""
        return max(min(_BATCH, len(self.sides["train"])), 1)

    def _config(self) -> dict[str, object]:
        batch_size = self._batch_size
        config: dict[str, object] = {
            "model_config": f"pocket_tts/config/{_MODELS['en' if self._tokenizer else self.language]}_24l.yaml",
            "data": {
                "train_jsonl": str(self.to / _LISTS["train"]),
                "valid_jsonl": str(self.to / _LISTS["valid"]) if len(self.sides["valid"]) >= batch_size else "",
                "precompute": False,  # its latents go by line number, and would outlive a changed list
                "loader_procs": 1,
                "num_bucket_batches": min(_MOST_SORTED_BATCHES, len(self.sides["train"]) // batch_size),
            },
            "optim": {"lr": 2e-5, "muon_lr": 5e-4},  # a tenth of the defaults, which suit a new vocabulary
            "flow_batch_multiplier": 4,
            "batch_size": batch_size,
            "grad_accum_steps": math.ceil(_CLIPS_A_STEP / batch_size),
            "max_steps": 20_000,
            "run_dir": str(self.to / "checkpoints"),
        }
        if self._tokenizer:
            table = {"tokenizer": "sentencepiece", "tokenizer_path": str(self.to / _VOCABULARY)}
            overrides = {**table, "n_bins": self._tokenizer.vocab_size}
            config["model_overrides"] = {f"flow_lm.lookup_table.{key}": value for key, value in overrides.items()}
            config["reset_text_embedding"] = True
            del config["optim"]
        return config

    def _timed(self, side: str | None = None) -> Iterator[tuple[ExportClip, list[TimedWord]]]:
        stored = self.dataset.schema().names
        for clip, row in self.stored([name for name in word_times.COLUMNS if name in stored], side):
            words = (word._replace(word=self._spelled(word.word)) for word in word_times.timed_words(clip, row))
            yield clip, [word for word in words if word.word]

    def _spelled(self, word: str) -> str:
        """The released models know no typographic marks."""
        cleaned = self.texts.cleaned(word)
        return cleaned if self._tokenizer else plain_marks(cleaned)

    def _lines(self, side: str) -> Iterator[str]:
        for clip, words in self._timed(side):
            transcript, times = " ".join(word.word for word in words), [word._asdict() for word in words]
            yield json_line(path=self.path(clip), duration=clip.duration_s, transcript=transcript, words=times)


def _own_vocabulary(request: ExportRequest) -> tuple[bytes, str]:
    """That of ``--models``, or else the user's own that the dataset was prepared with, and its name. Empty if none."""
    info = request.dataset.info
    settings = info.settings_of(TOKENS)
    is_own = settings.get("kind") == "sentencepiece" and settings.get("model") != _KIND.model
    if request.models:
        location = storage.absolute(file_or_within(request.models, _VOCABULARY))
    elif is_own and not settings.get("clean"):  # the trainer would not repeat the cleaning
        location = request.dataset.check(info.part_of(TOKENS).assets[_VOCABULARY])
    else:
        return b"", ""
    try:
        return storage.read_bytes(location), location
    except OSError as error:
        raise UsageError(f"{location} cannot be read as a SentencePiece model ({error}).") from error
