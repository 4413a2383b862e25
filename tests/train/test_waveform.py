import pickle

import numpy as np
import pytest
import soundfile

from tests.targets.clip_corpus import RATE, prepared, tone
from ttsray import TtsrayError, UsageError
from ttsray.train import SpeechDataset

pytestmark = pytest.mark.usefixtures("own_cache")


def test_items_and_batches_have_the_waveform_at_the_chosen_rate(tmp_path):
    out = prepared(tmp_path, [{}, {"path": "0.wav", "start": 0.5, "end": 1}])
    data = pickle.loads(pickle.dumps(SpeechDataset(out, columns=["text"], sample_rate=24_000)))
    assert list(data[0]) == ["text", "waveform"]
    batch, expected = data.collate([data[0], data[1]]), tone(0, rate=24_000)
    assert batch["waveform_lengths"].tolist() == [36_000, 12_000]
    np.testing.assert_allclose(batch["waveform"][0, 200:-200], expected[200:-200], atol=1e-4)
    np.testing.assert_allclose(batch["waveform"][1, 200:11_800], expected[12_200:23_800], atol=1e-4)

    soundfile.write(tmp_path / "corpus/0.wav", tone(1), RATE, "FLOAT")
    with pytest.raises(TtsrayError, match=r"'c1'.*not the audio that was prepared"):
        data[1]
    with pytest.raises(UsageError, match="sample_rate=24 "):
        SpeechDataset(out, sample_rate=24)


def test_it_replaces_a_stored_waveform(tmp_path):
    out = prepared(tmp_path, [{}], settings=["audio.kind=slices", "text=null"])
    assert [len(SpeechDataset(out, sample_rate=rate)[0]["waveform"]) for rate in (None, 16_000)] == [60_000, 24_000]
