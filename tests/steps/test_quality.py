import sys

import numpy as np
import pytest

from tests.report.corpus import SAMPLE, read_clip
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.nets.onnx import OnnxSession
from ttsray.steps.quality import Dnsmos


def test_the_scores_are_those_of_the_whole_model_at_any_level():
    files = Dnsmos().find_files(ModelFinder())
    speech = read_clip(SAMPLE / "audio" / "lj_4.flac", "", "")["samples"][:72_000]
    speech = speech + np.random.default_rng(0).normal(0, speech.std() / 20, len(speech)).astype(np.float32)
    repeated = np.resize(speech * 10 ** (-23 / 20) / speech.std(), (1, 144_160)).astype(np.float32)
    _, _, overall = OnnxSession(str(files["weights"])).run(repeated)[0]

    loud, quiet = Dnsmos().load(files, "cpu")({"audio": [speech, speech / 30]})["quality"]
    assert quiet == pytest.approx(loud, abs=1e-3)
    assert loud == pytest.approx(np.polyval([-0.06766283, 1.11546468, 0.04602535], overall), abs=0.15)


def test_a_missing_package_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "speechmos", None)
    with pytest.raises(UsageError, match="pip install speechmos onnxruntime"):
        Dnsmos().find_files(ModelFinder())
