"""Speech for the encoders' tests, and tiny random models in the layout of the transformers library."""

import functools
from pathlib import Path

import numpy as np
import torch

import ttsray
from tests.answers.upstream import read_audio
from ttsray.core.model_files import ModelFinder

SAMPLE = Path(ttsray.__file__).parent / "sample"


@functools.cache
def sample_clips():
    """The demo corpus at 16 kHz, read-only, by ``(voice, sentence)``."""
    clips = {tuple(file.stem.split("_")): read_audio(file).numpy() for file in sorted((SAMPLE / "audio").iterdir())}
    for clip in clips.values():
        clip.flags.writeable = False
    return clips


def speech(*sizes):
    """Clips of these many samples, each from another place in the demo corpus."""
    tape = np.concatenate(list(sample_clips().values()))
    clips = [np.resize(np.roll(tape, -9000 - 50_000 * i), size) for i, size in enumerate(sizes)]
    for clip in clips:
        clip.flags.writeable = False
    return clips


def load(part, models=None, device="cpu"):
    """The step's function, which takes the waves alone."""
    run = part.load(part.find_files(ModelFinder(models)), device)

    def encode(waves):
        return run({"audio": waves})

    encode.notes = getattr(run, "notes", [])
    return encode


def tiny_wav2vec2(folder, family="Hubert", head="Model", final_proj=False, **settings):
    """Save a model to ``folder``, and return its bare network."""
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 2}
    sizes |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    torch.manual_seed(0)
    model = getattr(transformers, family + head)(getattr(transformers, f"{family}Config")(**sizes | settings)).eval()
    if final_proj:
        model.final_proj = torch.nn.Linear(32, 12)
    # Fresh norms are the identity and fresh attention is flat, which would hide mistakes.
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor += (0.5 * torch.rand_like(tensor)) if name.endswith("_var") else 0.1 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    return model.base_model
