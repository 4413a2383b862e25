"""F5-TTS: a prepared dataset, as its ``prepare_csv_wavs.py`` would write it."""

import functools
import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from ttsray.core.batching import batched
from ttsray.core.errors import UsageError
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import one_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import command, options, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_SCHEMA = pa.schema({"audio_path": pa.string(), "text": pa.list_(pa.string()), "duration": pa.float64()})
_BATCH_ROWS = 1000
_PLAIN_MARKS = str.maketrans(";“”‘’", ",\"\"''")
_VOCABULARY = "vocab.txt"
_EPOCHS, _BATCH_S, _STOCK_WARMUP = 100, 34, 20_000  # its defaults
_WARMUP_SHARE = 0.1


class F5(ClipLayout):
    trainer = "F5-TTS"
    rate = 24_000
    seconds = (0.3, 30)

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        self._pretrained = _find_vocabulary(request.models)

    def trainer_files(self) -> dict[str, Content]:
        return {
            "raw.arrow": self._write_rows,
            "duration.json": self._durations(),
            _VOCABULARY: self._vocabulary_lines(),
        }

    def unfit(self, clip: ExportClip) -> str | None:
        if any(token[0].isalnum() for token in self._lacking(clip)):
            return "the pretrained vocabulary lacks some letters, which F5-TTS reads as spaces"
        return super().unfit(clip)

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        yield from super().warnings(clip)
        if self._lacking(clip):
            yield "the pretrained vocabulary lacks some marks, which F5-TTS reads as spaces"

    def training_steps(self) -> list[str]:
        name = self.to.name.removesuffix("_pinyin")
        updates = _EPOCHS * max(sum(clip.duration_s for clip in self.clips) / _BATCH_S, 1)
        warmup = min(round(_WARMUP_SHARE * updates), _STOCK_WARMUP)  # the default outlasts a small corpus's training
        arguments = options({"dataset_name": name, "tokenizer": "pinyin", "num_warmup_updates": warmup})
        own_vocabulary = [
            f"{_VOCABULARY} holds only these texts' tokens, so it suits a new model.",
            'To fine-tune, export again with --models "$f5/infer/examples", where the pretrained vocabulary is.',
        ]
        return [
            "Install F5-TTS, which needs ffmpeg:",
            "  pip install f5-tts",
            "Link the export where it looks for data, two levels above its package. Checkpoints go to ckpts/ there:",
            "  f5=$(python -c 'import f5_tts; print(f5_tts.__path__[0])')",
            '  mkdir -p "$f5/../../data"',
            f'  ln -sfT {quoted(self.to)} "$f5"/../../data/{quoted(name)}_pinyin',
            *([] if self._pretrained else own_vocabulary),
            "Train with:",
            command("f5-tts_finetune-cli", [*arguments, "--finetune"] if self._pretrained else arguments),
        ]

    @functools.cached_property
    def _vocabulary(self) -> dict[str, None]:
        if self._pretrained:
            return dict.fromkeys(self._pretrained)
        return dict.fromkeys([" ", *sorted({token for clip in self.clips for token in text_tokens(clip.text)})])

    def _lacking(self, clip: ExportClip) -> set[str]:
        tokens = text_tokens(clip.text) if self._pretrained else []
        return {token for token in tokens if token not in self._vocabulary}

    def _vocabulary_lines(self) -> Iterator[str]:
        yield from (f"{token}\n" for token in self._pretrained or self._vocabulary)

    def _durations(self) -> Iterator[str]:
        yield '{"duration": ['
        for number, clip in enumerate(self.clips):
            yield f"{', ' if number else ''}{json.dumps(clip.duration_s)}"
        yield "]}"

    def _write_rows(self, file: BinaryIO) -> None:
        with pa.ipc.new_stream(file, _SCHEMA) as writer:  # the loader cannot read Arrow's file format
            for clips in batched(self.clips, _BATCH_ROWS):
                rows = [(self.path(clip), text_tokens(clip.text), clip.duration_s) for clip in clips]
                writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), _SCHEMA))


def text_tokens(text: str) -> list[str]:
    """A token for each character. A Chinese one is a space and its pinyin, and most ASCII words follow a space."""
    import rjieba

    tokens: list[str] = []
    for word in rjieba.cut(one_line(text).translate(_PLAIN_MARKS)):
        if word.isascii():
            is_joined = len(word) > 1 and tokens and tokens[-1] not in (" ", ":", "'", '"')
            tokens += f" {word}" if is_joined else word
            continue
        # Tone sandhi reaches across a word only if all of it is East Asian.
        for part in [word] if len(word.encode()) == 3 * len(word) else word:
            for char, sound in zip(part, _pinyin(part), strict=True):
                tokens += [" ", sound] if "\u3100" <= char <= "\u9fff" else [sound if part == word else char]
    return tokens


@functools.lru_cache(maxsize=1 << 16)
def _pinyin(word: str) -> list[str]:
    if max(word) < "\u3000":
        return list(word)
    from pypinyin import Style, lazy_pinyin

    return lazy_pinyin(word, style=Style.TONE3, tone_sandhi=True, errors=list)  # type: ignore[arg-type]


def _find_vocabulary(models: str | None) -> list[str]:
    """The pretrained models' tokens, from ``--models`` or from the installed trainer. Nothing if there is neither."""
    if models:
        path = Path(models).expanduser() / _VOCABULARY
    else:
        spec = importlib.util.find_spec("f5_tts")
        folders = spec.submodule_search_locations if spec else None
        candidates = (Path(folder, "infer/examples", _VOCABULARY) for folder in folders or ())
        installed = next(filter(Path.is_file, candidates), None)
        if not installed:
            return []
        path = installed
    try:
        tokens = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{path} cannot be read as F5-TTS's vocabulary ({error}).") from error
    if tokens[0] != " ":
        raise UsageError(f"{path} is not a vocabulary of F5-TTS, whose first line is a space.")
    return tokens
