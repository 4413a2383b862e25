"""Small random codecs, each saved in the layout of its released files."""

import json

import torch
from safetensors.torch import save_file

from tests.answers.random_weights import random_mimi, random_snac
from ttsray.nets.shapes import MimiSize

SIZE = MimiSize(filters=4, width=32, heads=2, inner=48, depth=2, entries=64, entry_width=16)
MIMI_CONFIG = {
    "model_type": "mimi",
    "num_filters": SIZE.filters,
    "hidden_size": SIZE.width,
    "upsample_groups": SIZE.width,
    "num_attention_heads": SIZE.heads,
    "num_key_value_heads": SIZE.heads,
    "intermediate_size": SIZE.inner,
    "num_hidden_layers": SIZE.depth,
    "codebook_size": SIZE.entries,
    "codebook_dim": SIZE.entry_width,
    "vector_quantization_hidden_dimension": SIZE.entry_width,
    "sliding_window": 20,
}
SNAC_CONFIG = {
    "sampling_rate": 24_000,
    "encoder_dim": 4,
    "encoder_rates": [2, 4, 8, 8],
    "decoder_dim": 32,
    "decoder_rates": [8, 8, 4, 2],
    "attn_window_size": None,
    "vq_strides": [4, 2, 1],
}


def _with_config(folder, config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def tiny_mimi(folder, **settings):
    """Its attention window is 0.8 s."""
    save_file(random_mimi(SIZE), _with_config(folder, MIMI_CONFIG | settings) / "model.safetensors")
    return folder


def tiny_qwen3(folder):
    """The encoder of ``tiny_mimi``, under Qwen's names."""
    config = {"model_type": "qwen3_tts_tokenizer_12hz", "encoder_config": MIMI_CONFIG}
    weights = random_mimi(SIZE).items()
    encoder = {f"encoder.{name}": value for name, value in weights if not name.startswith(("decoder", "upsample"))}
    save_file(encoder, _with_config(folder, config) / "model.safetensors")
    return folder


def tiny_snac(folder):
    torch.save(random_snac(SNAC_CONFIG).state_dict(), _with_config(folder, SNAC_CONFIG) / "pytorch_model.bin")
    return folder
