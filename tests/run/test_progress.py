from types import SimpleNamespace

import pytest

from ttsray.run import progress


@pytest.mark.parametrize(("took_s", "speed"), [(250, "0.4x"), (4, "25x")])
def test_the_speed_counts_from_the_first_result_and_may_be_under_real_time(monkeypatch, capsys, took_s, speed):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: 1000))
    shown = progress.Progress(enabled=True, bar=False)
    shown.begin("Encoding", clips=2, audio_s=200)
    shown.advance(1, 100)
    progress.time.monotonic = lambda: 1000 + took_s
    shown.advance(1, 100)
    assert f", {speed} real time" in capsys.readouterr().err
