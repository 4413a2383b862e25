"""The codes of Kyutai's Mimi: 12.5 frames a second, from up to 32 codebooks."""

import math
from dataclasses import replace
from typing import Literal

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import mimi_decoder_shapes
from ttsray.steps.checkpoints import find_saved_model, read_config
from ttsray.steps.speech.codec import CODES, Codec, Decode, remembered
from ttsray.steps.speech.mimi_config import FRAMES_PER_S, MimiConfig, codes_column
from ttsray.steps.step import Batch, Files, Run

_WANTED = "a Mimi model in the layout of transformers"
_PROMPT = "prompt_codes"


class _SavedMimi(MimiConfig):
    """Mimi on its own, where Qwen's has it as a part."""

    model_type: Literal["mimi"]


class Mimi(Codec):
    kind: str = "mimi"
    model: str = "kyutai/mimi"
    codebooks: int = Field(8, ge=1, le=32)

    prompt_s: float | None = Field(None, ge=0.08, le=600)
    """Also store this much of each clip's start, as ``prompt_codes``."""

    memory_bytes = 500 << 20

    @property
    def title(self) -> str:
        return f"Mimi, {self.codebooks} of its codebooks"

    def outputs(self, entries: int | None = None) -> list[Column]:
        codes = codes_column(self.codebooks, entries)
        prompt = replace(codes, name=_PROMPT, role="prompt", frames_per_s=None, is_length=False)
        return [codes, prompt] if self.prompt_s else [codes]

    def find_files(self, finder: ModelFinder) -> Files:
        files = find_saved_model(self.model, finder, _SavedMimi, _WANTED)
        _config(files).encoder_names(files, self.codebooks)  # checks the weights
        return remembered(files)

    def final_outputs(self, files: Files) -> list[Column]:
        return self.outputs(_config(files).codebook_size)

    def load(self, files: Files, device: str) -> Run:
        config = _config(remembered(files))
        net = config.load_encoder(files, self.codebooks, config.sliding_window, device)
        prompt_frames = math.ceil((self.prompt_s or 0) * FRAMES_PER_S)

        def run(batch: Batch) -> Batch:
            codes = net.encode(batch["audio"])
            if not prompt_frames:
                return {CODES: codes}
            return {CODES: codes, _PROMPT: [clip[:, :prompt_frames] for clip in codes]}

        return run

    def check_decoder(self, files: Files) -> None:
        self._decoder_names(files)

    def load_decoder(self, files: Files) -> Decode:
        from ttsray.nets.layers import read_weights
        from ttsray.nets.mimi.decoder import MimiDecoder

        config, weights = _config(files), read_weights(files["weights"].path(), self._decoder_names(files))
        return MimiDecoder(weights, config.size, self.codebooks, config.sliding_window).decode

    def _decoder_names(self, files: Files) -> dict[str, str]:
        config = _config(files)
        return config.tensor_names(files, mimi_decoder_shapes(config.size, self.codebooks))


def _config(files: Files) -> MimiConfig:
    return read_config(_SavedMimi, files["config"], _WANTED)
