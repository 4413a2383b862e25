"""Seeded weights for a network whose trained ones are not at hand."""

import warnings

import torch

from ttsray.nets.shapes import MimiSize, Shapes, layer_shapes, mimi_decoder_shapes, mimi_encoder_shapes


def random_weights(shapes: Shapes, seed: int = 0) -> dict[str, torch.Tensor]:
    """Weights under which a mistake shows: no norm is the identity, the input matters, and attention is sharp."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in shapes.items():
        tensor = torch.empty(shape)
        is_sharp = any(word in name for word in ("query", "key", "q_proj", "k_proj"))
        gain = 4 if "conv" in name else 2.5 if is_sharp else 1
        bound = 0.2 if tensor.ndim == 1 else gain / tensor[0].numel() ** 0.5
        is_norm = tensor.ndim == 1 and name.endswith(".weight")
        weights[name] = tensor.uniform_(-bound, bound, generator=generator).add_(float(is_norm))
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


def random_fcpe(width: int = 512) -> dict[str, torch.Tensor]:
    """The default is the size of the released tracker."""
    bins = 360
    shapes = layer_shapes("input_stack.0", width, 128, 3) | layer_shapes("input_stack.1", width)
    shapes |= layer_shapes("input_stack.3", width, width, 3) | layer_shapes("norm", width)
    for block in (f"net.encoder_layers.{i}.conformer.net" for i in range(6)):
        shapes |= layer_shapes(f"{block}.0", width) | layer_shapes(f"{block}.2", 4 * width, width, 1)
        shapes |= layer_shapes(f"{block}.4.conv", 2 * width, 1, 31) | layer_shapes(f"{block}.6", width, 2 * width, 1)
    shapes |= {"output_proj.weight_v": (bins, width), "output_proj.weight_g": (bins, 1), "output_proj.bias": (bins,)}
    return random_weights(shapes) | {"cent_table": torch.linspace(2050, 9150, bins)}


def random_snac(config: dict) -> torch.nn.Module:
    """Without biases, which would drown the input and give one code throughout."""
    with warnings.catch_warnings(action="ignore"):  # of the package's use of torch.jit
        from snac import SNAC

    torch.manual_seed(0)
    model = SNAC(**config)
    for name, tensor in model.state_dict().items():
        if name.endswith("bias"):
            tensor.zero_()
    return model
