"""Write model folders in Chatterbox's layout, for checking parity and speed without the released weights.

The voice encoder has Resemblyzer's trained weights. The speech tokenizer is seeded and random: its tokens mean nothing.

    python -m tests.answers.standins FOLDER
"""

import json
import os
import string
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tests.answers import upstream
from tests.answers.babble import babble
from tests.answers.random_weights import random_weights
from ttsray.nets.shapes import s3_shapes

_PROSE = (
    "The printer set the type in the morning, and then he read the proofs with another man. "
    "Nothing in the world is more common than the wish to be heard; these are the words that they were speaking."
)
_TAGS = ["[cough]", "[chuckle]", "[laugh]"]


def write_standins(folder: Path, width: int = 1280, depth: int = 6, seed: int = 0) -> Path:
    """Write the standard model's files to ``folder`` and Turbo's to ``folder/turbo``.

    They need a folder each, because Turbo's tokenizer is read from ``tokenizer.json`` wherever there is one.
    """
    turbo = folder / "turbo"
    turbo.mkdir(parents=True, exist_ok=True)
    save_file(_voice_weights(), folder / "ve.safetensors")
    save_file(_speech_weights(width, depth, seed), folder / "s3gen.safetensors")
    for name, turbo_name in [("ve", "ve"), ("s3gen", "s3gen_meanflow")]:
        (turbo / f"{turbo_name}.safetensors").unlink(missing_ok=True)
        os.link(folder / f"{name}.safetensors", turbo / f"{turbo_name}.safetensors")
    _english_tokenizer().save(str(folder / "tokenizer.json"))
    _write_turbo_tokenizer(turbo)
    return folder


def _voice_weights() -> dict[str, torch.Tensor]:
    saved = torch.load(upstream.package_folder("resemblyzer") / "pretrained.pt", "cpu", weights_only=True)
    return {name.replace("linear", "proj"): tensor.clone() for name, tensor in saved["model_state"].items()}


@torch.no_grad()
def _speech_weights(width: int, depth: int, seed: int) -> dict[str, torch.Tensor]:
    """Random weights, with the quantiser scaled so that every digit takes all three of its values."""
    model = upstream.blank_speech_tokenizer(width, depth)
    model.load_state_dict(model.state_dict() | random_weights(s3_shapes(width, depth), seed))

    mel = model.log_mel_spectrogram(torch.from_numpy(babble(6, np.random.default_rng(seed))))[None]
    hidden, _ = model.encoder(mel, torch.tensor([mel.shape[2]]))
    project = model.quantizer._codebook.project_down
    spread, centre = torch.std_mean(project(hidden[0]), dim=0)
    project.weight.div_(spread[:, None])
    project.bias.sub_(centre).div_(spread)
    weights = {f"tokenizer.{name}": tensor.contiguous() for name, tensor in model.state_dict().items()}
    return weights | {"mel2wav.conv_pre.bias": torch.zeros(8)}  # the released file holds the vocoder too


def _english_tokenizer() -> Tokenizer:
    """704 entries, with the stop token at 0 and the start token at 255 like the released vocabulary."""
    merges = [("h", "e"), ("t", "he"), ("i", "n"), ("in", "g"), ("o", "n"), ("r", "e"), ("e", "d")]
    special = ["[STOP]", "[UNK]", "[SPACE]"]
    entries = [*special, *string.ascii_letters, *string.digits, *".,!?'\"-:;()/", *(a + b for a, b in merges)]
    entries += [f"[UNUSED{number}]" for number in range(len(entries), 704)]
    entries[255] = "[START]"
    tokenizer = Tokenizer(models.BPE(dict(zip(entries, range(704), strict=True)), merges, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([*special, "[START]"])
    return tokenizer


def _write_turbo_tokenizer(folder: Path) -> None:
    """A small byte-level BPE in GPT-2's five files, with tags added after the end-of-text token."""
    end = "<|endoftext|>"
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        [_PROSE], trainers.BpeTrainer(vocab_size=320, initial_alphabet=alphabet, show_progress=False)
    )
    tokenizer.model.save(str(folder))

    vocab = tokenizer.get_vocab()
    added = {token: len(vocab) + offset for offset, token in enumerate([end, *_TAGS])}
    roles = dict.fromkeys(["bos_token", "eos_token", "unk_token", "pad_token"], end)
    flags = {"lstrip": False, "rstrip": False, "single_word": False, "normalized": True}
    decoder = {number: {"content": token, "special": token == end, **flags} for token, number in added.items()}
    contents = {
        "vocab.json": vocab | {end: added[end]},
        "added_tokens.json": {tag: added[tag] for tag in _TAGS},
        "special_tokens_map.json": roles,
        "tokenizer_config.json": {
            "tokenizer_class": "GPT2Tokenizer",
            "add_prefix_space": False,
            "added_tokens_decoder": decoder,
            **roles,
        },
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content, sort_keys=True), "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_standins(Path(sys.argv[1]))
