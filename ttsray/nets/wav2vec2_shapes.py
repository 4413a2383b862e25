"""The builds of wav2vec2 and HuBERT, and what a checkpoint of each must hold. It imports no torch."""

from collections.abc import Sequence
from typing import NamedTuple

from ttsray.nets.shapes import Shapes, layer_shapes

HOP = 320
FIELD = 400
"""The samples that one frame sees."""
POSITION = "encoder.pos_conv_embed"


class Build(NamedTuple):
    """The defaults are those of the base models, such as ContentVec."""

    channels: Sequence[int] = (512,) * 7
    kernels: Sequence[int] = (10, 3, 3, 3, 3, 2, 2)
    strides: Sequence[int] = (5, 2, 2, 2, 2, 2, 2)
    convolution_bias: bool = False
    group_norm: bool = True
    """After the first convolution. Otherwise each has a layer norm."""
    feature_norm: bool = True
    position_kernel: int = 128
    position_groups: int = 16
    position_batch_norm: bool = False
    width: int = 768
    inner: int = 3072
    heads: int = 12
    depth: int = 12
    norm_first: bool = False
    eps: float = 1e-5


def wav2vec2_shapes(build: Build, layers: int) -> Shapes:
    """For a model that is cut off after so many of its transformer's layers."""
    return _convolution_shapes(build) | _position_shapes(build) | _transformer_shapes(build, layers)


def _convolution_shapes(build: Build) -> Shapes:
    shapes, inputs = Shapes(), 1
    for number, (outputs, kernel) in enumerate(zip(build.channels, build.kernels, strict=True)):
        name = f"feature_extractor.conv_layers.{number}"
        shapes[f"{name}.conv.weight"] = (outputs, inputs, kernel)
        if build.convolution_bias:
            shapes[f"{name}.conv.bias"] = (outputs,)
        if number == 0 or not build.group_norm:
            shapes |= layer_shapes(f"{name}.layer_norm", outputs)
        inputs = outputs
    if build.feature_norm:
        shapes |= layer_shapes("feature_projection.layer_norm", inputs)
    return shapes | layer_shapes("feature_projection.projection", build.width, inputs)


def _position_shapes(build: Build) -> Shapes:
    kernel = (build.width, build.width // build.position_groups, build.position_kernel)
    if build.position_batch_norm:
        parts = ("weight", "bias", "running_mean", "running_var")
        norm: Shapes = {f"{POSITION}.batch_norm.{part}": (build.width,) for part in parts}
        return layer_shapes(f"{POSITION}.conv", *kernel) | norm
    return {
        f"{POSITION}.conv.weight_g": (1, 1, build.position_kernel),
        f"{POSITION}.conv.weight_v": kernel,
        f"{POSITION}.conv.bias": (build.width,),
    }


def _transformer_shapes(build: Build, layers: int) -> Shapes:
    width, shapes = build.width, Shapes()
    # The "stable" build has this norm after its last layer, and the other before its first.
    if layers == build.depth or not build.norm_first:
        shapes |= layer_shapes("encoder.layer_norm", width)
    for name in (f"encoder.layers.{i}" for i in range(layers)):
        for projection in ("q", "k", "v", "out"):
            shapes |= layer_shapes(f"{name}.attention.{projection}_proj", width, width)
        shapes |= layer_shapes(f"{name}.layer_norm", width) | layer_shapes(f"{name}.final_layer_norm", width)
        shapes |= layer_shapes(f"{name}.feed_forward.intermediate_dense", build.inner, width)
        shapes |= layer_shapes(f"{name}.feed_forward.output_dense", width, build.inner)
    return shapes
