import subprocess
import sys

from tests.projects import ROOT

ABSENT = ["ray", "pyarrow", "pydantic", "pandas", "scipy", "soundfile", "transformers", "huggingface_hub", "yaml"]
SCRIPT = f"""
import sys; sys.modules.update(dict.fromkeys({ABSENT}))
import numpy as np
from tests.answers.babble import babble
from tests.answers.random_weights import random_mimi, random_weights
from ttsray.nets import device, s3, shapes, voice
from ttsray.nets.mimi.encoder import MimiEncoder

clips, cpu = [babble(2, np.random.default_rng(0))], device.Device("cpu")
print(len(s3.S3Net(random_weights(shapes.s3_shapes(128, 2)), cpu).tokenize(clips)[0]))
print(len(voice.VoiceNet(random_weights(shapes.voice_shapes()), cpu).embed(clips)[0]))
size = shapes.MimiSize(4, 32, 2, 48, 2, 64, 16)
print(MimiEncoder(random_mimi(size), size, 8, 250, cpu).encode(clips)[0].shape[1])
"""


def test_the_networks_run_with_torch_numpy_and_safetensors_alone():
    """That is all that a rented GPU machine has, on which their speed is measured."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=ROOT, text=True).split() == ["50", "256", "17"]
