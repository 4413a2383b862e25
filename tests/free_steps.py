"""Steps that cost next to nothing and give columns of the real sizes, to test and time the pipeline around them."""

import numpy as np

from ttsray.steps import Audio, Column, Step

SETTINGS = [f"speaker={__name__}:FreeVoice", f"speech={__name__}:FreeSpeech"]
_SAMPLES_PER_TOKEN = 640


def tokens(wave, size):
    return (np.abs(wave[::_SAMPLES_PER_TOKEN]) * 1e6).astype(np.int32) % size


def embedding(wave, stride):
    values = np.abs(np.resize(wave[::stride][:256], 256)) + 1e-3
    return values / np.linalg.norm(values)


class FreeSpeech(Step):
    size: int = 6561

    def inputs(self):
        return [Audio(16_000)]

    def outputs(self):
        names = ("speech_tokens", "prompt_tokens")
        return [Column(name, "int32", (None,), vocab_size=self.size, pad_id=0) for name in names]

    def load(self, files, device):
        def run(batch):
            rows = [tokens(wave, self.size) for wave in batch["audio"]]
            return {"speech_tokens": rows, "prompt_tokens": [row[:75] for row in rows]}

        return run


class FreeVoice(Step):
    stride: int = 61

    def inputs(self):
        return [Audio(16_000)]

    def outputs(self):
        return [Column("speaker_emb", "float32", (256,))]

    def load(self, files, device):
        return lambda batch: {"speaker_emb": [embedding(wave, self.stride) for wave in batch["audio"]]}
