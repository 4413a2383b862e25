"""Compare the kind `qwen3` with the tokenizer in Qwen's own package, which needs an older transformers than ttsray.

    pip install --no-deps --target OLD qwen-tts==0.1.1 transformers==4.57.3 tokenizers==0.22.1 'huggingface_hub<1'
    python -m benchmarks.qwen3_parity CORPUS OLD [--model Qwen/Qwen3-TTS-Tokenizer-12Hz]

CORPUS is a folder in LJSpeech's layout. Without --model, Qwen's class saves a checkpoint with Mimi's trained weights in
its encoder, and both sides read that.
"""

import argparse
import importlib
import importlib.machinery
import importlib.util
import json
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.contenders import rows_of

_DECODER = {"decoder_dim": 32, "hidden_size": 16, "latent_dim": 16, "num_hidden_layers": 1, "codebook_dim": 16}


def _theirs(old: str, folder: str, mimi: dict[str, str] | None, waves: list[np.ndarray]) -> list[np.ndarray]:
    """In a process of its own. All clips go as one padded batch, as in Qwen's prepare_data.py."""
    sys.path.insert(0, old)
    import torch
    from safetensors.torch import load_file

    for package in ("qwen_tts", "qwen_tts.core"):  # without their __init__, which needs everything for synthesis
        spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(Path(old, *package.split(".")))]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    qwen = importlib.import_module("qwen_tts.core.tokenizer_12hz.modeling_qwen3_tts_tokenizer_v2")
    if mimi:
        config = qwen.Qwen3TTSTokenizerV2Config(json.loads(Path(mimi["config"]).read_text()), _DECODER)
        model = qwen.Qwen3TTSTokenizerV2Model(config)
        assert not model.encoder.load_state_dict(load_file(mimi["weights"]), strict=False).missing_keys
        model.save_pretrained(folder)
    model = qwen.Qwen3TTSTokenizerV2Model.from_pretrained(folder).eval()
    size = -(-max(map(len, waves)) // 1920) * 1920
    padded = torch.tensor(np.stack([np.pad(wave, (0, size - len(wave))) for wave in waves]))
    with torch.inference_mode():
        mask = torch.arange(size) < torch.tensor([[len(wave)] for wave in waves])
        return [codes.numpy().T for codes in model.encode(padded, mask.int()).audio_codes]


def main() -> None:
    from ttsray.audio.decode import AudioRef, decode
    from ttsray.audio.resample import resample
    from ttsray.core.model_files import ModelFinder
    from ttsray.steps.speech.mimi import Mimi
    from ttsray.steps.speech.qwen3 import Qwen3

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("old")
    parser.add_argument("--model")
    args = parser.parse_args()
    first, second, third = (resample(*decode(AudioRef(str(path))), 24_000) for path, _ in rows_of(args.corpus)[:3])
    waves = [np.concatenate([first, second, third])[: 16 * 24_000 + 700], second]
    mimi = None if args.model else {role: file.local for role, file in Mimi().find_files(ModelFinder()).items()}
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        expected = pool.submit(_theirs, args.old, args.model or folder, mimi, waves).result()
        step = Qwen3(model=args.model or folder)
        found = step.load(step.find_files(ModelFinder()), "cpu")({"audio": waves})["speech_codes"]
    for wave, ours, theirs in zip(waves, found, expected, strict=True):
        print(f"{len(wave) / 24_000:.1f} s: {(ours != theirs).sum()} of {theirs.size} codes differ")


if __name__ == "__main__":
    main()
