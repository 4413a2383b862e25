"""Seeded weights for a network whose trained ones are not at hand."""

import torch

from ttsray.nets.shapes import MimiSize, Shapes, mimi_decoder_shapes, mimi_encoder_shapes


def random_weights(shapes: Shapes, seed: int = 0) -> dict[str, torch.Tensor]:
    """Weights under which a mistake shows: no norm is the identity, the input matters, and attention is sharp."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in shapes.items():
        tensor = torch.empty(shape)
        gain = 4 if "conv" in name else 2.5 if "query" in name or "key" in name else 1
        bound = 0.2 if tensor.ndim == 1 else gain / tensor[0].numel() ** 0.5
        weights[name] = tensor.uniform_(-bound, bound, generator=generator).add_(float(name.endswith("_ln.weight")))
    return weights


def random_mimi(size: MimiSize, seed: int = 0) -> dict[str, torch.Tensor]:
    """Both halves, with all 32 codebooks. The signal keeps about its size from layer to layer."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in (mimi_encoder_shapes(size, 32) | mimi_decoder_shapes(size, 32)).items():
        tensor = torch.randn(shape, generator=generator)
        if name.endswith(("layernorm.weight", "scale", "cluster_usage")):
            weights[name] = tensor.mul_(0.2).exp_()
        elif len(shape) == 1 or name.endswith("embed_sum"):
            weights[name] = tensor.mul_(0.1 if len(shape) == 1 else 0.5)
        else:
            weights[name] = tensor.mul_((8 if name.startswith("encoder.layers.0") else 1) / tensor[0].numel() ** 0.5)
    return weights
