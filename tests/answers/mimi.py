"""Mimi through the transformers library, one clip at a time: the answer key for parity and the baseline for speed."""

import numpy as np
import torch

FRAME = 1920


def require_window() -> None:
    """Older releases of transformers ignore Mimi's attention window, and give other codes than Kyutai's after 10 s."""
    import transformers
    from transformers.models.mimi.modeling_mimi import MimiTransformerModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.MimiConfig(num_hidden_layers=1, sliding_window=2, attn_implementation="sdpa", **sizes)
    rows = torch.randn(1, 4, 8, generator=torch.Generator().manual_seed(0)).requires_grad_()
    MimiTransformerModel(config)(rows)[0][0, -1].sum().backward()
    if rows.grad[0, 0].any():
        raise SystemExit(f"transformers {transformers.__version__} ignores Mimi's attention window. Upgrade it.")


def load(model: str = "kyutai/mimi", **settings):
    import transformers

    require_window()
    return transformers.MimiModel.from_pretrained(model, **settings).eval()


@torch.inference_mode()
def encode(model, wave: np.ndarray, codebooks: int) -> np.ndarray:
    """Filled up to whole frames, as Kyutai's own code does."""
    padded = torch.from_numpy(np.pad(wave, (0, -len(wave) % FRAME)))
    return model.encode(padded[None, None], num_quantizers=codebooks).audio_codes[0].numpy()


@torch.inference_mode()
def decode(model, codes: np.ndarray) -> np.ndarray:
    return model.decode(torch.from_numpy(codes.astype(np.int64))[None]).audio_values[0, 0].numpy()
