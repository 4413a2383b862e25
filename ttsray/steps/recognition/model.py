"""A Whisper checkpoint in the layout of the transformers library: finding it, checking it and loading it."""

import json
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError

from ttsray.core.errors import UsageError
from ttsray.core.languages import LANGUAGES, code_of
from ttsray.core.model_files import MissingModelFile, ModelFile, ModelFinder, within
from ttsray.nets.whisper_shapes import HEAD_WIDTH, WINDOW, Vocabulary, whisper_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.step import Files

if TYPE_CHECKING:
    from ttsray.nets.whisper import WhisperNet

_FILES = {
    "config": ["config.json"],
    "generation": ["generation_config.json"],
    "vocabulary": ["tokenizer.json", "vocab.json"],
    "weights": ["model.safetensors", "pytorch_model.bin"],
}
_SIZES = ("tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo")
_SHORT_NAMES = {size: size for size in (*_SIZES, *(f"{size}.en" for size in _SIZES[:4]))} | {"turbo": _SIZES[-1]}
_WANTED = "Give a folder or hub repository with a Whisper model saved by transformers, such as openai/whisper-small."
_NETS: "weakref.WeakValueDictionary[tuple[object, ...], WhisperNet]" = weakref.WeakValueDictionary()
"""Those that this process holds. Steps that load the same model share its weights and its encoder's work."""
_Json = TypeVar("_Json", bound=BaseModel)


class _WhisperConfig(BaseModel):
    """``config.json``."""

    model_type: Literal["whisper"]
    num_mel_bins: PositiveInt
    d_model: PositiveInt
    encoder_layers: PositiveInt
    decoder_layers: PositiveInt
    encoder_attention_heads: PositiveInt
    decoder_attention_heads: PositiveInt
    vocab_size: PositiveInt
    max_target_positions: PositiveInt = 448
    activation_function: Literal["gelu"] = "gelu"
    scale_embedding: Literal[False] = False
    tie_word_embeddings: Literal[True] = True


class _Generation(BaseModel):
    """``generation_config.json``."""

    decoder_start_token_id: int
    eos_token_id: int | tuple[int]
    no_timestamps_token_id: int
    lang_to_id: dict[str, int] = {}
    task_to_id: dict[str, int] = {}
    suppress_tokens: list[int] | None = None
    begin_suppress_tokens: list[int] | None = None


def language_code(label: str) -> str:
    """Whisper's code for a label that the user gave, such as ``en-US``, ``English`` or ``ZH``."""
    if code := code_of(label):
        return code
    raise UsageError(
        f"Whisper knows no language {label!r}. Give a name such as German, or one of: {', '.join(LANGUAGES)}."
    )


def find_whisper(model: str, finder: ModelFinder, language: str | None = None) -> dict[str, ModelFile]:
    """The checked files of a folder, a hub repository, or a size such as ``small``. It must know ``language``."""
    short = model.removeprefix("whisper-")
    if short in _SHORT_NAMES and finder.optional(within(model, "config.json")) is None:
        model = f"openai/whisper-{_SHORT_NAMES[short]}"
    files = {}
    for role, names in _FILES.items():
        if not (file := next(filter(None, (finder.optional(within(model, name)) for name in names)), None)):
            place = model if finder.folder is None or not finder.by_name else f"--models {finder.folder}"
            raise MissingModelFile(f"{place} has no {' or '.join(names)}. {_WANTED}")
        files[role] = file
        if role == "config":
            _read(_WhisperConfig, file)  # before a large download
    checked = WhisperModel(files)
    checked.pieces()
    if language and (code := language_code(language)) not in checked.languages:
        fix = "openai/whisper-large-v3-turbo" if code == "yue" else "a multilingual one, such as openai/whisper-small"
        raise UsageError(f"The model {model} does not know {LANGUAGES[code]}. Choose {fix}.")
    return files


def load_language_detector(files: Files, device: str) -> Callable[[Sequence[np.ndarray]], str]:
    """The result gives the code of the one language of some 16 kHz windows. Of each it hears the first 30 s."""
    model = WhisperModel(files)
    net = model.load(device)
    return lambda waves: model.likeliest_language(net, waves)


def _read(schema: type[_Json], file: ModelFile) -> _Json:
    try:
        return schema.model_validate_json(file.path().read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        setting = f"{first['loc'][0]}: " if first["loc"] else ""
        raise UsageError(f"{file.reference} is not a Whisper model's ({setting}{first['msg']}). {_WANTED}") from error


class WhisperModel:
    def __init__(self, files: Files) -> None:
        self._files = files
        config, generation = _read(_WhisperConfig, files["config"]), _read(_Generation, files["generation"])
        if {config.encoder_attention_heads, config.decoder_attention_heads} != {config.d_model / HEAD_WIDTH}:
            raise UsageError(f"{files['config'].reference} has other attention heads than Whisper. {_WANTED}")
        depths = config.encoder_layers, config.decoder_layers
        self.shapes = whisper_shapes(
            config.num_mel_bins, config.d_model, depths, config.vocab_size, config.max_target_positions
        )
        self._names = Checkpoint(files["weights"]).locate(
            self.shapes, lambda name: [f"model.{name}", name], f"the model that {files['config'].reference} describes"
        )
        end = generation.eos_token_id if isinstance(generation.eos_token_id, int) else generation.eos_token_id[0]
        task = [generation.task_to_id["transcribe"]] if "transcribe" in generation.task_to_id else []
        self.vocabulary = Vocabulary(
            start=generation.decoder_start_token_id,
            end=end,
            no_speech=generation.no_timestamps_token_id - 1,  # its name differs between the models
            languages={name.strip("<|>"): token for name, token in generation.lang_to_id.items()},
            task=[*task, generation.no_timestamps_token_id],
            never=sorted({*(generation.suppress_tokens or ()), *range(end + 1, config.vocab_size)}),
            never_first=generation.begin_suppress_tokens or [],
        )
        self.languages = list(self.vocabulary.languages) or ["en"]

    def pieces(self) -> dict[int, str]:
        """Each token's bytes, in the letters that the byte-level tokenizers write them with."""
        file = self._files["vocabulary"]
        try:
            stored = json.loads(file.path().read_bytes())
            ids = stored["model"]["vocab"] if isinstance(stored.get("model"), dict) else stored
            pieces = {token: piece for piece, token in ids.items()}
            return {token: pieces[token] for token in range(self.vocabulary.end)}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"{file.reference} is not this model's vocabulary ({error!r}). {_WANTED}") from error

    def load(self, device: str, precision: str = "fp32", thin: bool = True) -> "WhisperNet":
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.whisper import WhisperNet

        where = Device(device)
        key = *(file.sha256 for file in self._files.values()), device, where.wide, precision, thin
        if (net := _NETS.get(key)) is None:
            weights = read_weights(self._files["weights"].path(), self._names)
            net = _NETS[key] = WhisperNet(weights, self.vocabulary, where, precision, thin)
        return net

    def likeliest_language(self, net: "WhisperNet", waves: Sequence[np.ndarray]) -> str:
        if len(self.languages) == 1:
            return self.languages[0]
        return self.languages[net.language_probabilities([wave[:WINDOW] for wave in waves]).sum(0).argmax()]
