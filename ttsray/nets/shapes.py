"""The tensors that a checkpoint must hold. This module imports no torch, so a file can be checked without it."""

from typing import NamedTuple

Shapes = dict[str, tuple[int, ...]]

RATE = 16_000
"""The sample rate that these networks take, but for the codecs."""

EMBEDDING_WIDTH = 256

MIMI_RATE = 24_000
MIMI_STRIDES = (4, 5, 6, 8)
MIMI_FRAME = 1920
"""In samples: the strides, and one more of 2 after the transformer."""

SNAC_FRAME = 2048


def layer_shapes(name: str, *weight: int) -> Shapes:
    """A layer's weight and its bias."""
    return {f"{name}.weight": weight, f"{name}.bias": weight[:1]}


def voice_shapes() -> Shapes:
    width, shapes = EMBEDDING_WIDTH, Shapes()
    for layer in range(3):
        shapes[f"lstm.weight_ih_l{layer}"] = (4 * width, width if layer else 40)
        shapes[f"lstm.weight_hh_l{layer}"] = (4 * width, width)
        shapes[f"lstm.bias_ih_l{layer}"] = shapes[f"lstm.bias_hh_l{layer}"] = (4 * width,)
    return shapes | layer_shapes("proj", width, width)


def s3_shapes(width: int = 1280, depth: int = 6) -> Shapes:
    """The defaults are the size of the released tokenizer."""
    shapes = layer_shapes("encoder.conv1", width, 128, 3) | layer_shapes("encoder.conv2", width, width, 3)
    for block in (f"encoder.blocks.{i}" for i in range(depth)):
        shapes |= layer_shapes(f"{block}.attn_ln", width) | layer_shapes(f"{block}.mlp_ln", width)
        for layer in ("query", "value", "out"):
            shapes |= layer_shapes(f"{block}.attn.{layer}", width, width)
        shapes[f"{block}.attn.key.weight"] = (width, width)
        shapes[f"{block}.attn.fsmn_block.weight"] = (width, 1, 31)
        shapes |= layer_shapes(f"{block}.mlp.0", 4 * width, width) | layer_shapes(f"{block}.mlp.2", width, 4 * width)
    return shapes | layer_shapes("quantizer._codebook.project_down", 8, width)


class MimiSize(NamedTuple):
    """The defaults are those of the released model."""

    filters: int = 64
    width: int = 512
    heads: int = 8
    inner: int = 2048
    depth: int = 8
    entries: int = 2048
    entry_width: int = 256


def mimi_codebook(number: int) -> str:
    """The first codebook has a quantiser to itself."""
    kind, layer = ("acoustic", number - 1) if number else ("semantic", 0)
    return f"quantizer.{kind}_residual_vector_quantizer.layers.{layer}.codebook"


def mimi_encoder_shapes(size: MimiSize, codebooks: int) -> Shapes:
    shapes = layer_shapes("encoder.layers.0.conv", size.filters, 1, 7)
    for stage, stride in enumerate(MIMI_STRIDES):
        channels = size.filters << stage
        shapes |= _mimi_residual_shapes(f"encoder.layers.{3 * stage + 1}", channels)
        shapes |= layer_shapes(f"encoder.layers.{3 * stage + 3}.conv", 2 * channels, channels, 2 * stride)
    shapes |= layer_shapes("encoder.layers.14.conv", size.width, 16 * size.filters, 3)
    shapes["downsample.conv.weight"] = (size.width, size.width, 4)
    shapes |= _mimi_quantiser_shapes(size, codebooks, "input_proj", (size.entry_width, size.width, 1))
    return shapes | _mimi_transformer_shapes("encoder_transformer", size)


def mimi_decoder_shapes(size: MimiSize, codebooks: int) -> Shapes:
    shapes = layer_shapes("decoder.layers.0.conv", 16 * size.filters, size.width, 7)
    for stage, stride in enumerate(reversed(MIMI_STRIDES)):
        channels = 8 * size.filters >> stage
        shapes[f"decoder.layers.{3 * stage + 2}.conv.weight"] = (2 * channels, channels, 2 * stride)
        shapes[f"decoder.layers.{3 * stage + 2}.conv.bias"] = (channels,)
        shapes |= _mimi_residual_shapes(f"decoder.layers.{3 * stage + 3}", channels)
    shapes |= layer_shapes("decoder.layers.14.conv", 1, size.filters, 3)
    shapes["upsample.conv.weight"] = (size.width, 1, 4)
    shapes |= _mimi_quantiser_shapes(size, codebooks, "output_proj", (size.width, size.entry_width, 1))
    return shapes | _mimi_transformer_shapes("decoder_transformer", size)


def _mimi_residual_shapes(name: str, channels: int) -> Shapes:
    narrow = layer_shapes(f"{name}.block.1.conv", channels // 2, channels, 3)
    return narrow | layer_shapes(f"{name}.block.3.conv", channels, channels // 2, 1)


def _mimi_quantiser_shapes(size: MimiSize, codebooks: int, projection: str, shape: tuple[int, ...]) -> Shapes:
    kinds = ("semantic", "acoustic")
    shapes = {f"quantizer.{kind}_residual_vector_quantizer.{projection}.weight": shape for kind in kinds}
    for name in map(mimi_codebook, range(codebooks)):
        shapes |= {f"{name}.embed_sum": (size.entries, size.entry_width), f"{name}.cluster_usage": (size.entries,)}
    return shapes


def _mimi_transformer_shapes(name: str, size: MimiSize) -> Shapes:
    width, shapes = size.width, Shapes()
    for block in (f"{name}.layers.{i}" for i in range(size.depth)):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            shapes |= layer_shapes(f"{block}.{norm}", width)
        shapes |= {f"{block}.self_attn.{projection}_proj.weight": (width, width) for projection in "qkvo"}
        shapes |= {f"{block}.mlp.fc1.weight": (size.inner, width), f"{block}.mlp.fc2.weight": (width, size.inner)}
        shapes |= {f"{block}.{half}_layer_scale.scale": (width,) for half in ("self_attn", "mlp")}
    return shapes
