import subprocess
import sys

import numpy as np
import pytest

from benchmarks.gpu_encoders import NETWORKS, Parity
from tests.answers.babble import babble
from tests.projects import ROOT
from ttsray.nets.device import Device

ABSENT = ["ray", "pyarrow", "pydantic", "duckdb", "scipy", "soundfile", "transformers", "huggingface_hub", "yaml"]
SCRIPT = f"""
import sys; sys.modules.update(dict.fromkeys({ABSENT}))
from benchmarks.gpu_encoders import main; main()
"""


def test_it_measures_every_network_without_the_pipelines_packages():
    """A rented GPU machine has little more than torch. The script fails if the GPU's way gives other values."""
    command = [sys.executable, "-c", SCRIPT, "--device", "cpu", "--small", "--clips", "3"]
    rows = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[4:]
    measured = [row.split()[1:4:2] for row in rows if "%" in row]
    assert measured == [[name, precision] for name, network in NETWORKS.items() for precision in network.precisions]


@pytest.mark.parametrize("name", NETWORKS)
def test_its_parity_tells_one_clips_values_from_anothers(name):
    rng = np.random.default_rng(0)
    first, second = NETWORKS[name].make(True)(Device("cpu"), "fp32")([babble(2, rng), babble(2, rng)])
    assert Parity.of([first], [second]).differing > 0.2
