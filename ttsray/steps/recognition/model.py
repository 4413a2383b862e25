"""A Whisper checkpoint in the layout of the transformers library: finding it, checking it and loading it."""

import itertools
import json
import weakref
from collections import UserDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from ttsray.core.errors import UsageError
from ttsray.core.model_files import MissingModelFile, ModelFile, ModelFinder, within
from ttsray.nets.whisper_shapes import HEAD_WIDTH, whisper_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.recognition.tokens import Generation
from ttsray.steps.step import Files
from ttsray.text.languages import LANGUAGES, code_of

if TYPE_CHECKING:
    from torch import Tensor

    from ttsray.nets.whisper import WhisperNet

_VOCABULARIES = ("tokenizer.json", "vocab.json")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_INDEX = ".index.json"
_SIZES = ("tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo")
_SHORT_NAMES = {size: size for size in (*_SIZES, *(f"{size}.en" for size in _SIZES[:4]))}
_SHORT_NAMES |= {"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"}  # as OpenAI's package has them
_DISTILLED_DEPTH = 2
_WINDOWS_FOR_LANGUAGE = 3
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
    forced_decoder_ids: list[tuple[int, int | None]] | None = None


class _ShardIndex(BaseModel):
    """``model.safetensors.index.json``: the file that holds each tensor."""

    weight_map: dict[str, Annotated[str, Field(pattern=r"^\w[\w.-]*$")]] = Field(min_length=1)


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

    def find(*names: str) -> ModelFile:
        if file := finder.first([within(model, name) for name in names]):
            return file
        place = model if finder.folder is None or not finder.by_name else f"--models {finder.folder}"
        raise MissingModelFile(f"{place} has no {' or '.join(names)}. {_WANTED} The sizes are: {', '.join(_SIZES)}.")

    files = {"config": find("config.json")}
    config = _read(_WhisperConfig, files["config"])  # before a large download
    if generation := finder.optional(within(model, "generation_config.json")):
        files["generation"] = generation
    files["vocabulary"] = find(*_VOCABULARIES)
    if not _stored_generation(files).is_complete(config.vocab_size):
        files["added tokens"] = find("added_tokens.json", "tokenizer.json")
    weights = find(*_WEIGHTS, *(name + _INDEX for name in _WEIGHTS))
    if _INDEX in weights.reference:
        shards = sorted(set(_read(_ShardIndex, weights).weight_map.values()))
        files |= {f"weights {number}": find(name) for number, name in enumerate(shards, 1)}
    else:
        files["weights"] = weights

    checked = WhisperModel(files)
    checked.tensor_names()
    checked.pieces()
    if language and (code := language_code(language)) not in checked.languages:
        fix = "openai/whisper-large-v3-turbo" if code == "yue" else "a multilingual one, such as openai/whisper-small"
        raise UsageError(f"The model {model} does not know {LANGUAGES[code]}. Choose {fix}.")
    return files


def _stored_generation(files: Files) -> Generation:
    return _read(Generation, files.get("generation") or files["config"])


def _generation(files: Files, vocab_size: int) -> Generation:
    generation = _stored_generation(files)
    if generation.is_complete(vocab_size):
        return generation
    file = files["added tokens"]
    try:
        added = json.loads(file.path().read_bytes())
        if "added_tokens" in added:
            added = {token["content"]: token["id"] for token in added["added_tokens"]}
        return generation.with_tokens(added, vocab_size)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file.reference} lacks Whisper's special tokens ({error!r}). {_WANTED}") from error


def _read(schema: type[_Json], file: ModelFile) -> _Json:
    try:
        return schema.model_validate_json(file.path().read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        setting = f"{first['loc'][0]}: " if first["loc"] else ""
        raise UsageError(f"{file.reference} is not a Whisper model's ({setting}{first['msg']}). {_WANTED}") from error


class WhisperModel:
    """Making one opens only the small files, so a worker that plans need not fetch the weights."""

    def __init__(self, files: Files) -> None:
        self._files = files
        config = _read(_WhisperConfig, files["config"])
        generation = _generation(files, config.vocab_size)
        if {config.encoder_attention_heads, config.decoder_attention_heads} != {config.d_model / HEAD_WIDTH}:
            raise UsageError(f"{files['config'].reference} has other attention heads than Whisper. {_WANTED}")
        depths = config.encoder_layers, config.decoder_layers
        self.shapes = whisper_shapes(
            config.num_mel_bins, config.d_model, depths, config.vocab_size, config.max_target_positions
        )
        self.vocabulary = generation.vocabulary(config.vocab_size)
        heads = list(itertools.product(range(config.decoder_layers), range(config.decoder_attention_heads)))
        named = generation.alignment_heads
        self.alignment_heads = named if named and set(named) <= set(heads) else heads[len(heads) // 2 :]
        """The decoder's heads that follow the speech in time, by layer. Most lie in its later half."""
        self.own_language = generation.own_language(config.forced_decoder_ids)
        """What a fine-tuned model takes a clip for, unless it is told otherwise."""
        # Distil-Whisper learnt English alone, and kept its teacher's tokens for all languages.
        is_distilled = config.decoder_layers == _DISTILLED_DEPTH < config.encoder_layers
        is_english_student = "distil-whisper/" in files["config"].reference or self.own_language == "en"
        if not self.vocabulary.languages or (is_distilled and is_english_student):
            self.languages, self.own_language = ["en"], "en"
        else:
            self.languages = list(self.vocabulary.languages)

    def tensor_names(self) -> dict[ModelFile, dict[str, str]]:
        """For each file of weights, its name for each of the model's tensors that it holds."""
        checkpoint = Checkpoint(*(file for role, file in self._files.items() if role.startswith("weights")))
        model = f"the model that {self._files['config'].reference} describes"
        names = checkpoint.locate(self.shapes, lambda name: [f"model.{name}", name], model)
        return {
            file: {name: stored for name, stored in names.items() if stored in shapes}
            for file, shapes in checkpoint.by_file.items()
        }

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
        from ttsray.nets.whisper import WhisperNet

        where = Device(device)
        key = *(file.sha256 for file in self._files.values()), device, where.wide, precision, thin
        if (net := _NETS.get(key)) is None:
            weights = self._read_weights()
            net = _NETS[key] = WhisperNet(weights, self.vocabulary, where, precision, thin)
        return net

    def language_probabilities(self, net: "WhisperNet", waves: Sequence[np.ndarray]) -> np.ndarray:
        """``[windows, languages]``"""
        if len(self.languages) == 1 or not waves:
            return np.ones((len(waves), len(self.languages)))
        return net.language_probabilities(waves)

    def likeliest_language(self, net: "WhisperNet", windows: Sequence[np.ndarray]) -> str:
        """Of one clip, by its first windows."""
        return self.languages[self.language_probabilities(net, windows[:_WINDOWS_FOR_LANGUAGE]).sum(0).argmax()]

    def _read_weights(self) -> "_Float32Weights":
        from ttsray.nets.layers import read_weights

        weights = _Float32Weights()
        for file, names in self.tensor_names().items():
            state = read_weights(file.path())
            weights.update({name: state[stored] for name, stored in names.items()})
        return weights


class _Float32Weights(UserDict[str, "Tensor"]):
    """Each is converted when a layer asks for it. Layers keep their own copies, so the model is never held twice."""

    def __getitem__(self, name: str) -> "Tensor":
        return self.data[name].float()
