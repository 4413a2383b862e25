import shutil

import numpy as np
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

import ttsray
from tests.answers.rvc_loop import PlainLoop
from tests.rvc_datasets import write_content_model
from tests.targets.exporting import export_as
from tests.voices import recording
from ttsray.store.dataset import open_dataset
from ttsray.store.select import Selection
from ttsray.train import BucketSampler, RVCDataset

RATE = 22050


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def prepare(corpus, out, model, **options):
    settings = [f"speech.model={model}", "energy.kind=rms"]
    return ttsray.prepare([str(corpus)], str(out), recipe="rvc", settings=settings, **options)


def clips(dataset):
    return dataset.read().sort_by([("recording", "ascending"), ("start_s", "ascending")]).to_pylist()


pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_content_model(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ray_session, model):
    folder = tmp_path_factory.mktemp("rvc")
    write(folder / "corpus/mia/long.wav", recording((1, 8, 1.5, 2, 1), RATE, 220))  # pieces of 3 clips and of 1
    write(folder / "corpus/tom/tail.flac", recording((0, 4.1), RATE, 110))  # a clip, and 0.7 s
    write(folder / "corpus/tom/silent.wav", np.zeros(2 * RATE))
    (folder / "corpus/tom/broken.wav").write_text("not audio")
    prepare(folder / "corpus", folder / "out", model)
    return folder


def test_counts_add_up_per_recording_and_per_clip(folder):
    dataset = open_dataset(folder / "out")
    counts = dataset.info.counts
    assert (counts.recordings_in, counts.recordings_kept, counts.recordings_rejected) == (4, 2, 2)
    assert (counts.rows_in, counts.rows_kept, counts.rows_rejected) == (8, 5, 3)
    assert counts.rejected_by_reason == {"too_short": 1, "silent": 1, "audio_unreadable": 1}
    assert len({clip["id"] for clip in clips(dataset)}) == 5


def test_values_equal_a_plain_loop_and_lead_back_to_the_recording(folder, model):
    loop = PlainLoop(str(model))
    expected = [clip for name in ("mia/long.wav", "tom/tail.flac") for clip in loop.clips(folder / "corpus" / name)]
    for clip, plain in zip(clips(open_dataset(folder / "out")), expected, strict=True):
        np.testing.assert_allclose(clip["waveform"], plain["waveform"], atol=3e-6)
        np.testing.assert_allclose(clip["content"], plain["content"], atol=1e-3)
        assert np.isclose(clip["pitch_hz"], plain["pitch_hz"], rtol=1e-3).mean() > 0.99
        source, _ = soundfile.read(clip["audio"], start=int(clip["start_s"] * RATE), stop=int(clip["end_s"] * RATE))
        assert clip["rms_db"] == pytest.approx(10 * np.log10(np.mean(source**2)), abs=0.01)
        assert clip["end_s"] - clip["start_s"] == pytest.approx(len(clip["waveform"]) / 40000)


def test_two_ranks_see_every_clip_and_the_export_equals_the_dataset(folder, tmp_path):
    data, frames = RVCDataset(folder / "out"), []
    for rank in range(2):
        sampler = BucketSampler(data.lengths, batch_size=2, num_replicas=2, rank=rank)
        for batch in DataLoader(data, batch_sampler=sampler, collate_fn=data.collate):
            assert len(batch) == 10
            frames += batch[1].tolist()
    assert sorted(frames) == sorted(data.lengths)

    lines = export_as("rvc", open_dataset(folder / "out"), Selection(), tmp_path / "voice")
    assert any("not from ContentVec" in line for line in lines)
    exported = RVCDataset(tmp_path / "voice")
    assert len(exported) == len(data) + 2
    for ours, theirs in zip(data, exported, strict=False):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_rerun_encodes_only_the_new_recording_and_speakers_keep_their_ids(folder, model, tmp_path):
    assert open_dataset(folder / "out").info.speakers == ["mia", "tom"]
    out = shutil.copytree(folder / "out", tmp_path / "out")
    write(folder / "corpus/abe/new.wav", recording((0, 2), RATE))  # sorts before the others
    assert prepare(folder / "corpus", out, model, in_process=True).rows_encoded == 1
    ids = {(clip["speaker"], clip["speaker_id"]) for clip in clips(open_dataset(out))}
    assert ids == {("mia", 0), ("tom", 1), ("abe", 2)}
