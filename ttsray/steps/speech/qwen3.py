"""The codes of Qwen3-TTS's 12 Hz tokenizer, whose encoder is a Mimi with weights of its own."""

from typing import Literal

from pydantic import BaseModel

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.steps.checkpoints import find_saved_model, read_config
from ttsray.steps.speech.codec import CODES, RATE
from ttsray.steps.speech.mimi_config import MimiConfig, codes_column
from ttsray.steps.step import Audio, Files, Run, Step

CODEBOOKS = 16

_WANTED = "Qwen3-TTS's 12 Hz tokenizer"
_PREFIX = "encoder."


class _Qwen3Config(BaseModel):
    model_type: Literal["qwen3_tts_tokenizer_12hz"]
    encoder_config: MimiConfig = MimiConfig()
    encoder_valid_num_quantizers: Literal[16] = 16


class Qwen3(Step):
    kind: str = "qwen3"
    model: str = "Qwen/Qwen3-TTS-Tokenizer-12Hz"

    not_fingerprinted = ("model",)
    memory_bytes = 500 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE)]

    def outputs(self, entries: int | None = None) -> list[Column]:
        return [codes_column(CODEBOOKS, entries)]

    def find_files(self, finder: ModelFinder) -> Files:
        files = find_saved_model(self.model, finder, _Qwen3Config, _WANTED)
        _config(files).encoder_names(files, CODEBOOKS, _PREFIX)  # checks the weights
        return files

    def final_outputs(self, files: Files) -> list[Column]:
        return self.outputs(_config(files).codebook_size)

    def load(self, files: Files, device: str) -> Run:
        # Qwen's package pins a transformers that ignores the window in the configuration.
        net = _config(files).load_encoder(files, CODEBOOKS, None, device, _PREFIX)
        return lambda batch: {CODES: net.encode(batch["audio"])}


def _config(files: Files) -> MimiConfig:
    return read_config(_Qwen3Config, files["config"], _WANTED).encoder_config
