"""Chatterbox's own preprocessing, one file at a time: the answer key for parity and the baseline for speed.

It needs the chatterbox-tts and s3tokenizer packages, installed without their dependencies.
"""

import ast
import functools
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile
import torch
import torch.nn.functional as F
import torchaudio
from safetensors.torch import load_file

RATE = 16_000
STOP_TOKEN = 6562


def package_folder(package: str) -> Path:
    spec = importlib.machinery.PathFinder.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The comparison needs the {package} package. `make test` installs it.")
    return Path(spec.origin).parent


def chatterbox_model(module: str, name: str) -> Any:
    """Import one model without the package's ``__init__``, which needs everything for synthesis."""
    if "chatterbox" not in sys.modules:
        spec = importlib.machinery.ModuleSpec("chatterbox", None, is_package=True)
        spec.submodule_search_locations = [str(package_folder("chatterbox"))]
        sys.modules["chatterbox"] = importlib.util.module_from_spec(spec)
    return getattr(importlib.import_module(f"chatterbox.models.{module}"), name)


@functools.cache
def _punc_norm() -> Callable[[str], str]:
    source = (package_folder("chatterbox") / "tts.py").read_text("utf-8")
    (function,) = (n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef) and n.name == "punc_norm")
    names: dict[str, Any] = {}
    exec(ast.unparse(function), names)
    return names["punc_norm"]


def punc_norm(text: str) -> str:
    """The standard model's punctuation clean-up, which the fine-tuning kit uses for Turbo too."""
    return _punc_norm()(text)


def english_tokenizer(file: Path) -> Any:
    return chatterbox_model("tokenizers", "EnTokenizer")(str(file))


def voice_encoder(file: Path) -> Any:
    model = chatterbox_model("voice_encoder", "VoiceEncoder")()
    model.load_state_dict(load_file(file))
    return model.eval()


def blank_speech_tokenizer(width: int = 1280, depth: int = 6) -> Any:
    from s3tokenizer.model_v2 import ModelConfig, S3TokenizerV2

    model = chatterbox_model("s3tokenizer", "S3Tokenizer")
    config = ModelConfig(n_audio_state=width, n_audio_head=width // 64, n_audio_layer=depth)
    if config == ModelConfig():
        return model().eval()
    # Chatterbox's class ignores the size in its config, so a small one is put together from the two classes.
    small = S3TokenizerV2("speech_tokenizer_v2_25hz", config)
    with torch.device("meta"):
        whole = model()
    whole.encoder, whole.quantizer, whole.window = small.encoder, small.quantizer, torch.hann_window(400)
    return whole.eval()


def speech_tokenizer(file: Path) -> Any:
    prefix = "tokenizer."
    state = {name[len(prefix) :]: tensor for name, tensor in load_file(file).items() if name.startswith(prefix)}
    depth = sum(name.endswith("attn_ln.bias") for name in state)
    model = blank_speech_tokenizer(len(state["encoder.conv1.bias"]), depth)
    missing, unexpected = model.load_state_dict(state, strict=False)
    if unexpected or set(missing) - {"window", "_mel_filters"}:
        raise ValueError(f"{file} does not fit the speech tokenizer: {missing + unexpected}")
    return model


def read_audio(file: Path | str) -> torch.Tensor:
    """Mono at 16 kHz, as the kit gets it."""
    frames, rate = soundfile.read(file, dtype="float32", always_2d=True)
    mono = torch.from_numpy(frames.T).mean(dim=0)
    return mono if rate == RATE else torchaudio.transforms.Resample(rate, RATE)(mono)


class PerFileLoop:
    """Gives what the fine-tuning kit saves for one clip, from a model folder in Chatterbox's layout."""

    def __init__(self, models: Path, turbo: bool = False, prompt_s: float = 3.0, device: str = "cpu") -> None:
        self._turbo = turbo
        self._prompt_samples = int(prompt_s * RATE)
        self.voice = voice_encoder(models / "ve.safetensors").to(device)
        self.speech = speech_tokenizer(models / f"s3gen{'_meanflow' if turbo else ''}.safetensors").to(device)
        if turbo:
            from transformers import AutoTokenizer

            self._text = AutoTokenizer.from_pretrained(models)
        else:
            self._text = english_tokenizer(models / "tokenizer.json")

    def encode(self, audio: Path | str, text: str) -> dict[str, torch.Tensor]:
        return self.encode_wave(read_audio(audio)) | {"text_tokens": self.text_tokens(text)}

    def encode_wave(self, wave: torch.Tensor) -> dict[str, torch.Tensor]:
        start = wave[: self._prompt_samples]
        return {
            "speech_tokens": F.pad(self.speech_tokens(wave), (0, 1), value=STOP_TOKEN),
            "speaker_emb": torch.from_numpy(self.voice.embeds_from_wavs([wave.numpy()], sample_rate=RATE))[0],
            "prompt_tokens": self.speech_tokens(F.pad(start, (0, self._prompt_samples - len(start)))),
        }

    def speech_tokens(self, wave: torch.Tensor) -> torch.Tensor:
        tokens, _ = self.speech(wave[None])
        return tokens[0].cpu()

    def text_tokens(self, text: str) -> torch.Tensor:
        if self._turbo:
            return torch.tensor([*self._text(punc_norm(text)).input_ids, self._text.eos_token_id])
        return self._text.text_to_tokens(punc_norm(text)).squeeze(0)
