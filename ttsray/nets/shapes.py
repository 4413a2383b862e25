"""The tensors that a checkpoint must hold. This module imports nothing, so a file can be checked without torch."""

Shapes = dict[str, tuple[int, ...]]

RATE = 16_000
"""The sample rate that all these networks take."""

EMBEDDING_WIDTH = 256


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
