"""What Whisper hears in each clip, and how sure it is. It never sees a transcript, and rejects nothing."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import field_validator

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import HEARD_LANGUAGE, LANGUAGE_CODE
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper_shapes import WINDOW
from ttsray.steps.recogniser import Recogniser, Settled
from ttsray.steps.recognition.model import WhisperModel, find_whisper, language_code
from ttsray.steps.recognition.spoken import GuessedClip, read_guesses, settle
from ttsray.steps.segmenter import ModelSegmenter
from ttsray.steps.step import Audio, Batch, Files, Part, Run, Step
from ttsray.text.languages import code_or_label

if TYPE_CHECKING:
    from ttsray.nets.whisper import Decoded

GPU_MODEL = "openai/whisper-large-v3-turbo"
CPU_MODEL = "openai/whisper-small"

_COLUMNS = [
    Column("asr_text", "string", role="measure"),
    Column(HEARD_LANGUAGE, "string", role="measure"),
    Column("asr_logprob", "float32", role="measure"),
    Column("asr_no_speech", "float32", role="measure"),
    Column("asr_ended", "bool", role="measure"),
]
_UNSPACED = ("zh", "yue", "ja", "th", "lo", "km", "my", "bo")
_HOP = RATE // 100
_PAUSE_HOPS = 20
_SHORTEST_WINDOW, _SHORTEST_REST = 15 * RATE, 5 * RATE
_LABELS_NOTED = 5


class WhisperStep(Step):
    """The settings that choose a model and its arithmetic."""

    model: str = "auto"
    """A hub repository, a folder, or a size such as ``small``. ``auto`` goes by the device."""

    language: str | None = None
    """Overrides each row's."""

    padding: Literal["thin", "full"] = "thin"
    """Whisper pads each clip to 30 s. ``thin`` computes a seventh of that padding, and ``full`` is the model as is."""

    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32"

    @field_validator("language", mode="before")
    @classmethod
    def _as_code(cls, label: Any) -> str | None:
        label = "no" if label is False else label  # Norwegian, as YAML reads it
        return None if label in (None, "", "auto") else language_code(str(label))

    def for_device(self, has_gpu: bool) -> dict[str, Any]:
        return {"model": GPU_MODEL if has_gpu else CPU_MODEL} if self.model == "auto" else {}

    def find_files(self, finder: ModelFinder) -> Files:
        return find_whisper(CPU_MODEL if self.model == "auto" else self.model, finder, self.language)


class Whisper(WhisperStep, Recogniser):
    kind: str = "whisper"
    check_language: bool = True
    """Whether a clip of a recording may be taken for another language than the recording's."""

    not_fingerprinted = ("model", "check_language")

    def inputs(self) -> list[Audio | str]:
        return [Audio(RATE), LANGUAGE_CODE]

    def outputs(self) -> list[Column]:
        return _COLUMNS

    def memory_needed(self, files: Files) -> int:
        """The weights in float32, and the encoder's outputs for a batch."""
        shapes = WhisperModel(files).shapes
        return 4 * (sum(map(math.prod, shapes.values())) + 96 * math.prod(shapes["encoder.embed_positions.weight"]))

    def load(self, files: Files, device: str) -> Run:
        return _Recogniser(self, WhisperModel(files), device)

    def companions(self, segmenter: Part) -> dict[str, dict[str, Any]]:
        """Where recordings are recognised, the same model also guesses each clip's language."""
        if not isinstance(segmenter, ModelSegmenter):
            return {}
        shared = self.model_dump(include={"model", "padding", "precision"})
        language = self.language or getattr(segmenter, "language", None)  # the model must know it
        return {"language": {"kind": "language-guesses", "language": language, **shared}}

    def given_languages(self, files: Files, codes: Sequence[str | None]) -> list[Settled]:
        model = WhisperModel(files)
        advice = "Choose another --model, or name the language to hear it in with --set asr.language=CODE"
        languages = []
        for labelled in codes:
            code = self.language or labelled or model.own_language
            is_known = code is None or code in model.languages
            fault = f"this Whisper model knows no language '{code}'. {advice}"
            languages.append(Settled(code, None if is_known else fault))
        return languages

    def settle_languages(self, clips: Sequence[tuple[float, str]], given: str | None, usual: str) -> list[Settled]:
        guessed = [GuessedClip(duration_s, read_guesses(guesses)) for duration_s, guesses in clips]
        return settle(guessed, given, usual, check=self.check_language)


def languages_in(batch: Batch) -> Sequence[str | None]:
    """What the plan takes the rows' languages to be. Where a step makes the label ``language``, that stands in."""
    return batch[LANGUAGE_CODE] if LANGUAGE_CODE in batch else batch["language"]


def windows(wave: np.ndarray) -> list[np.ndarray]:
    """The whole clip in pieces of at most 30 s, each ending in the quietest 0.2 s of its second half."""
    pieces = []
    while len(wave) > WINDOW:
        end = min(WINDOW, len(wave) - _SHORTEST_REST) // _HOP * _HOP
        energy = np.square(wave[_SHORTEST_WINDOW:end], dtype=np.float64).reshape(-1, _HOP).sum(1)
        quietest = int(np.convolve(energy, np.ones(_PAUSE_HOPS), "valid").argmin())
        piece, wave = np.split(wave, [_SHORTEST_WINDOW + (quietest + _PAUSE_HOPS // 2) * _HOP])
        pieces.append(piece)
    return [*pieces, wave]


class _Recogniser:
    def __init__(self, step: Whisper, model: WhisperModel, device: str) -> None:
        from tokenizers.decoders import ByteLevel

        self._step, self._model, self._net = step, model, model.load(device, step.precision, step.padding == "thin")
        self._pieces, self._bytes = model.pieces(), ByteLevel()
        self._codes = {token: code for code, token in model.vocabulary.languages.items()}
        self.notes: list[str] = []

    def __call__(self, batch: Batch) -> Batch:
        clips = [windows(wave) for wave in batch["audio"]]
        labels = [self._step.language] * len(clips) if self._step.language else languages_in(batch)
        languages = [self._language(label, clip) for label, clip in zip(labels, clips, strict=True)]
        heard = iter(
            self._net.recognise(
                [window for clip in clips for window in clip],
                [language for language, clip in zip(languages, clips, strict=True) for _ in clip],
            )
        )
        rows = [self._row([next(heard) for _ in clip]) for clip in clips]
        return {column.name: [row[at] for row in rows] for at, column in enumerate(_COLUMNS)}

    def _language(self, label: str | None, clip: list[np.ndarray]) -> int | None:
        """Its token. For a clip of one window, the pass that recognises it also finds its language."""
        model, code = self._model, code_or_label(label)
        if code not in model.languages:
            if code:
                self._note_unknown(code)
            code = model.own_language
        if code is None and len(clip) > 1:
            code = model.likeliest_language(self._net, clip)
        return model.vocabulary.languages.get(code or "")

    def _note_unknown(self, label: str) -> None:
        note = (
            f"This Whisper model knows no language {label!r}, so it flags no transcript of those clips. "
            "If that is another name for a language that it knows, set asr.language."
        )
        if note not in self.notes and len(self.notes) < _LABELS_NOTED:
            self.notes.append(note)

    def _row(self, parts: Sequence["Decoded"]) -> tuple[str, str, float, float, bool]:
        code = self._codes.get(parts[0].language, "en")
        texts = [self._bytes.decode([self._pieces[token] for token in part.tokens]).strip() for part in parts]
        text = ("" if code in _UNSPACED else " ").join(filter(None, texts))
        logprob = sum(part.logprob for part in parts) / sum(len(part.tokens) + part.ended for part in parts)
        return text, code, logprob, min(part.no_speech for part in parts), all(part.ended for part in parts)
