"""A wav2vec2, HuBERT or ContentVec checkpoint in the layout of the transformers library."""

import math
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, PositiveInt, model_validator

from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFile, ModelFinder
from ttsray.nets.shapes import RATE, layer_shapes
from ttsray.nets.wav2vec2_shapes import FIELD, HOP, Build, wav2vec2_shapes
from ttsray.steps.checkpoints import Checkpoint, find_saved_model, read_config
from ttsray.steps.step import Files

if TYPE_CHECKING:
    from ttsray.nets.wav2vec2 import Wav2Vec2Net

FRAMES_PER_S = RATE // HOP
MIN_SAMPLES = FIELD

_WANTED = "a plain wav2vec2 or HuBERT model"


class _Architecture(BaseModel):
    """``config.json``, with the defaults of transformers."""

    model_type: Literal["wav2vec2", "hubert"]
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    layer_norm_eps: float = 1e-5
    do_stable_layer_norm: bool = False
    conv_dim: list[PositiveInt] = [512] * 7
    conv_kernel: list[PositiveInt] = [10, 3, 3, 3, 3, 2, 2]
    conv_stride: list[PositiveInt] = [5, 2, 2, 2, 2, 2, 2]
    conv_bias: bool = False
    feat_extract_norm: Literal["group", "layer"] = "group"
    feat_proj_layer_norm: bool = True
    num_conv_pos_embeddings: PositiveInt = 128
    num_conv_pos_embedding_groups: PositiveInt = 16
    conv_pos_batch_norm: bool = False
    hidden_act: Literal["gelu"] = "gelu"
    feat_extract_activation: Literal["gelu"] = "gelu"
    add_adapter: Literal[False] = False
    adapter_attn_dim: None = None

    @model_validator(mode="after")
    def _check_frames(self) -> Self:
        if not len(self.conv_dim) == len(self.conv_kernel) == len(self.conv_stride):
            raise ValueError("conv_dim, conv_kernel and conv_stride differ in length")
        hop = math.prod(self.conv_stride)
        field = 1 + sum((size - 1) * math.prod(self.conv_stride[:i]) for i, size in enumerate(self.conv_kernel))
        if (field, hop) != (FIELD, HOP):
            raise ValueError(f"its frames are {field} samples long and {hop} apart, instead of {FIELD} and {HOP}")
        return self

    @property
    def build(self) -> Build:
        is_hubert = self.model_type == "hubert"  # transformers' wav2vec2 ignores two of HuBERT's settings
        return Build(
            channels=self.conv_dim,
            kernels=self.conv_kernel,
            strides=self.conv_stride,
            convolution_bias=self.conv_bias,
            group_norm=self.feat_extract_norm == "group",
            feature_norm=self.feat_proj_layer_norm or not is_hubert,
            position_kernel=self.num_conv_pos_embeddings,
            position_groups=self.num_conv_pos_embedding_groups,
            position_batch_norm=self.conv_pos_batch_norm and is_hubert,
            width=self.hidden_size,
            inner=self.intermediate_size,
            heads=self.num_attention_heads,
            depth=self.num_hidden_layers,
            norm_first=self.do_stable_layer_norm,
            eps=self.layer_norm_eps,
        )


class _Preprocessor(BaseModel):
    do_normalize: bool = True
    sampling_rate: Literal[16_000] = 16_000


def find_model(model: str, finder: ModelFinder) -> dict[str, ModelFile]:
    return find_saved_model(model, finder, _Architecture, _WANTED)


def wants_normalizing(preprocessor: ModelFile) -> bool:
    return read_config(_Preprocessor, preprocessor, _WANTED).do_normalize


class Wav2Vec2:
    """A checked model, cut off after transformer layer ``layer``. None means the model's own output."""

    def __init__(self, files: Files, layer: int | None, final_proj: bool = False) -> None:
        self._weights = files["weights"]
        self.config = read_config(_Architecture, files["config"], _WANTED)
        depth = self.config.num_hidden_layers
        layer = depth if layer is None else layer
        if layer > depth:
            fix = "Use speech.features=v2" if final_proj else f"Set speech.layer to {depth} or less"
            raise UsageError(
                f"{files['config'].reference} describes {depth} layers, so there is no layer {layer}. {fix}."
            )

        checkpoint = Checkpoint(self._weights)
        wanted = wav2vec2_shapes(self.config.build, layer)
        self.width = self.config.hidden_size
        stored = [checkpoint.shapes[name] for name in self._spellings("final_proj.weight") if name in checkpoint.shapes]
        self.has_final_proj = bool(stored)
        if final_proj:
            if not stored:
                raise UsageError(
                    f"v1 features need the layer final_proj, which {self._weights.reference} lacks. "
                    f"Use a ContentVec checkpoint, or speech.features=v2."
                )
            self.width = stored[0][0]
            wanted |= layer_shapes("final_proj", self.width, self.config.hidden_size)
        self._names = checkpoint.locate(
            wanted, self._spellings, f"the model that {files['config'].reference} describes"
        )

    def load(self, device: str, normalize: bool) -> "Wav2Vec2Net":
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.wav2vec2 import Wav2Vec2Net

        weights = read_weights(self._weights.path(), self._names)
        return Wav2Vec2Net(weights, self.config.build, Device(device), normalize)

    def _spellings(self, name: str) -> list[str]:
        """A model with a task's head has a prefix, and torch has named a normalised weight's halves in two ways."""
        newer = name.replace("weight_g", "parametrizations.weight.original0")
        newer = newer.replace("weight_v", "parametrizations.weight.original1")
        return [prefix + spelling for prefix in ("", f"{self.config.model_type}.") for spelling in (name, newer)]
