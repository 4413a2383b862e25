"""What ``config.json`` says of a Mimi model, and the check of its weights."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, PositiveInt, model_validator

from ttsray.core.columns import Column
from ttsray.core.errors import UsageError
from ttsray.nets.shapes import MIMI_FRAME, MIMI_RATE, MimiSize, Shapes, mimi_encoder_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.speech.codec import CODES
from ttsray.steps.step import Files

if TYPE_CHECKING:
    from ttsray.nets.mimi.encoder import MimiEncoder

FRAMES_PER_S = MIMI_RATE / MIMI_FRAME


def codes_column(codebooks: int, entries: int | None) -> Column:
    return Column(
        CODES, "int16", (codebooks, None), vocab_size=entries, pad_id=0, frames_per_s=FRAMES_PER_S, is_length=True
    )


class _Rope(BaseModel):
    rope_type: Literal["default"] = "default"
    rope_theta: float = 10_000


class MimiConfig(BaseModel):
    """With the defaults of transformers. What changes a tensor's shape is left to the check of the weights."""

    num_filters: PositiveInt = 64
    hidden_size: PositiveInt = 512
    num_attention_heads: PositiveInt = 8
    intermediate_size: PositiveInt = 2048
    num_hidden_layers: PositiveInt = 8
    codebook_size: PositiveInt = 2048
    codebook_dim: PositiveInt = 256
    num_quantizers: PositiveInt = 32
    sliding_window: PositiveInt | None = 250
    sampling_rate: Literal[24_000] = 24_000
    num_residual_layers: Literal[1] = 1
    num_semantic_quantizers: Literal[1] = 1
    use_causal_conv: Literal[True] = True
    use_conv_shortcut: Literal[False] = False
    attention_bias: Literal[False] = False
    pad_mode: Literal["constant"] = "constant"
    hidden_act: Literal["gelu"] = "gelu"
    norm_eps: float = 1e-5
    rope_theta: float = 10_000
    rope_parameters: _Rope | None = None

    @model_validator(mode="after")
    def _check_constants(self) -> Self:
        if (self.norm_eps, (self.rope_parameters or self).rope_theta) != (1e-5, 10_000):
            raise ValueError("norm_eps must be 1e-5, and rope_theta 10000")
        return self

    @property
    def size(self) -> MimiSize:
        return MimiSize(
            filters=self.num_filters,
            width=self.hidden_size,
            heads=self.num_attention_heads,
            inner=self.intermediate_size,
            depth=self.num_hidden_layers,
            entries=self.codebook_size,
            entry_width=self.codebook_dim,
        )

    def tensor_names(self, files: Files, wanted: Shapes, prefix: str = "") -> dict[str, str]:
        model = f"the model that {files['config'].reference} describes"
        return Checkpoint(files["weights"]).locate(wanted, lambda name: [prefix + name], model)

    def encoder_names(self, files: Files, codebooks: int, prefix: str = "") -> dict[str, str]:
        if codebooks > self.num_quantizers:
            described = f"{files['config'].reference} describes {self.num_quantizers} codebooks"
            raise UsageError(f"{described}, so speech.codebooks cannot be {codebooks}.")
        return self.tensor_names(files, mimi_encoder_shapes(self.size, codebooks), prefix)

    def load_encoder(
        self, files: Files, codebooks: int, window: int | None, device: str, prefix: str = ""
    ) -> "MimiEncoder":
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.mimi.encoder import MimiEncoder

        weights = read_weights(files["weights"].path(), self.encoder_names(files, codebooks, prefix))
        return MimiEncoder(weights, self.size, codebooks, window, Device(device))
