"""A streamed dataset knows each row's length before it fetches the row."""

import gc

import numpy as np
import pytest

from tests.train.streaming.data import SECONDS, write_codes
from ttsray.core.errors import TtsrayError
from ttsray.store.dataset import StoredDataset
from ttsray.train import SpeechDataset, SpeechLoader


@pytest.mark.parametrize(
    ("frames", "rate", "is_inferred"),
    [
        (np.ceil(np.ceil(SECONDS * 24_000) / 1920), 12.5, True),  # Mimi
        (np.ceil(np.ceil(SECONDS * 16_000) // 160 / 4) + 1, 25, True),  # S3, with its stop token
        ((np.ceil(SECONDS * 16_000) - 400) // 320 + 1, None, True),  # wav2vec 2.0, as the first release declared it
        (np.minimum(np.ceil(SECONDS * 25), 240), 25, False),
        (np.ceil(SECONDS * 25) * (np.arange(1500) != 3), 25, False),
        (np.random.default_rng(0).integers(1, 99, 1500), None, False),
    ],
)
def test_lengths_are_exact_and_are_read_only_if_they_cannot_be_inferred(
    tmp_path, monkeypatch, frames, rate, is_inferred
):
    write_codes(tmp_path / "out", SECONDS, frames.astype(int), rate)
    reads, read_in_parts = [], StoredDataset.read_in_parts
    monkeypatch.setattr(StoredDataset, "read_in_parts", lambda *args: reads.append(args) or read_in_parts(*args))
    assert SpeechDataset(tmp_path / "out", cache_gb=1).lengths.tolist() == frames.tolist()
    assert (not reads) == is_inferred


def test_a_wrongly_inferred_length_never_reaches_a_batch(tmp_path, monkeypatch):
    frames = np.ceil(SECONDS * 25).astype(int)
    frames[[98, 99]] += [3, -3]  # the footer's count is right
    monkeypatch.setattr("ttsray.store.files._ROW_GROUP_BYTES", 80_000)  # only a first row group is sampled
    write_codes(tmp_path / "out", SECONDS, frames, 25)
    with pytest.raises(TtsrayError, match=r"do not all follow.*Open the dataset again"):
        list(SpeechLoader(SpeechDataset(tmp_path / "out", cache_gb=1e-3), 2000))
    gc.collect()
    SpeechDataset(tmp_path / "out", columns=["id"], cache_gb=1)  # opening another stream removes this one's folder
    data = SpeechDataset(tmp_path / "out", cache_gb=1e-3)
    assert data.lengths.tolist() == frames.tolist()
    assert sum(len(batch["id"]) for batch in SpeechLoader(data, 2000)) == 1500
