"""Small voice-conversion datasets of random numbers, in the shapes that the rvc recipe gives."""

import numpy as np
import pyarrow as pa

from tests.datasets import write_dataset
from ttsray.core.arrays import to_column

DURATIONS_S = (3.0, 0.76, 3.7, 1.234, 4.0, 2.5, 3.7)


def random_clips(rate=40000, width=32, pitch=True, energy=True, seed=0):
    """Dicts of arrays, in order of id."""
    rng = np.random.default_rng(seed)
    clips = []
    for duration_s in DURATIONS_S:
        samples_16k = round(duration_s * 16000)
        frames = samples_16k // 160 + 1
        clip = {
            "waveform": rng.uniform(-0.9, 0.9, round(duration_s * rate)).astype(np.float32),
            "content": rng.normal(size=((samples_16k - 400) // 320 + 1, width)).astype(np.float32),
        }
        if pitch:
            clip["pitch_coarse"] = rng.integers(1, 256, frames).astype(np.int32)
            clip["pitch_hz"] = rng.uniform(50, 1100, frames).astype(np.float32)
        if energy:
            clip["energy"] = rng.uniform(0.1, 1, frames).astype(np.float32)
        clips.append(clip)
    return clips


def write_rvc_dataset(out, clips, rate=40000, speech=None, **info):
    """The first four clips are one recording of anna (speaker 0), and the rest one of ben (1)."""
    speakers = ["anna" if index < 4 else "ben" for index in range(len(clips))]
    columns = {
        "id": [f"{speaker}.take_{index}" for index, speaker in enumerate(speakers)],
        "audio": [f"{out.parent}/corpus/{speaker}.take.wav" for speaker in speakers],
        "recording": [f"{speaker}.take" for speaker in speakers],
        "speaker": speakers,
        "speaker_id": [int(speaker == "ben") for speaker in speakers],
        "start_s": [5.0 * index for index in range(len(clips))],
        "duration_s": [len(clip["waveform"]) / rate for clip in clips],
        "audio_hash": [f"{index:032x}" for index in range(len(clips))],
    }
    for name, first in clips[0].items():
        value = pa.from_numpy_dtype(first.dtype)
        value = pa.list_(value, first.shape[1]) if first.ndim == 2 else value
        columns[name] = to_column([clip[name] for clip in clips], pa.list_(value))
    table = pa.table(columns).take(np.random.default_rng(0).permutation(len(clips)))
    recipe = {"name": "rvc", "audio": {"kind": "slices", "sample_rate": rate}, "speech": speech}
    return write_dataset(out, table, shard_rows=3, recipe=recipe, speakers=["anna", "ben"], **info)


def write_content_model(folder, seed=0):
    """A tiny random HuBERT, 32 wide. Returns it as transformers runs it."""
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.HubertConfig(conv_dim=[16] * 7, num_conv_pos_embedding_groups=2, **sizes)
    model = transformers.HubertModel(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    return model
