import sys

import numpy as np
import pytest

from tests.report.corpus import SAMPLE, read_clip
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.quality import Dnsmos


def test_the_scores_do_not_follow_the_level_and_notice_music_at_a_long_clip_s_end():
    run = Dnsmos().load(Dnsmos().find_files(ModelFinder()), "cpu")
    speech = np.resize(read_clip(SAMPLE / "audio" / "lj_8.flac", "", "")["samples"], 18 * 16_000)
    time_s = np.arange(len(speech)) / 16_000
    chord = sum(np.sin(2 * np.pi * hertz * time_s) for hertz in (262, 330, 392, 523, 784))
    ending = speech + 0.3 * speech.std() * chord * (time_s > 13)
    clean, quiet, musical = run({"audio": [speech, speech / 30, ending]})["background_quality"]
    assert quiet == pytest.approx(clean, abs=1e-3)
    assert musical < clean - 0.4


def test_a_missing_package_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "speechmos", None)
    with pytest.raises(UsageError, match="pip install speechmos onnxruntime"):
        Dnsmos().find_files(ModelFinder())
