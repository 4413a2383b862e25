"""Seeded weights for a network whose trained ones are not at hand."""

import torch

from ttsray.nets.shapes import Shapes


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
