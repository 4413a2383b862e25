import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from tests.rvc_datasets import write_content_model
from tests.targets.exporting import export_as, voice_dataset
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.select import Selection
from ttsray.targets import rvc
from ttsray.train.rvc.dataset import RVCDataset

ALL = Selection()
export_rvc = functools.partial(export_as, "rvc")
export_applio = functools.partial(export_as, "applio")

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, write_content_model(folder)


@pytest.fixture
def make(tmp_path, model):
    def make(rate=40000, folder=model[0], **options):
        return voice_dataset(tmp_path / "out", folder, rate, **options)

    return make


def rows(folder):
    return [row.replace(f"{folder}/", "").split("|") for row in (folder / "filelist.txt").read_text().split("\n")]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("export", "rate", "pitch", "energy", "mutes"),
    [
        (export_rvc, 40000, True, True, 2),
        (export_rvc, 32000, True, False, 2),
        (export_rvc, 48000, False, True, 2),
        (export_rvc, 40000, False, False, 2),
        (export_applio, 48000, True, False, 4),
    ],
)
def test_the_file_list_gives_the_tensors_of_the_dataset(tmp_path, make, export, rate, pitch, energy, mutes):
    export(make(rate, pitch=pitch, energy=energy), ALL, tmp_path / "voice")
    stored, exported = RVCDataset(tmp_path / "out"), RVCDataset(tmp_path / "voice")
    assert exported.lengths.tolist() == [*stored.lengths, *[298] * mutes]
    for ours, theirs in zip(stored, exported, strict=False):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    for row in rows(tmp_path / "voice"):
        assert soundfile.info(tmp_path / "voice" / row[0]).subtype == "FLOAT"
        assert 100 < (tmp_path / "voice" / row[0]).stat().st_size // (3 * rate // 100) <= 900  # the trainers' estimate


def test_the_rvc_layout(tmp_path, make, model):
    to = tmp_path / "voice"
    data = make(energy=False)
    lines = export_rvc(data, ALL, to)
    assert lines[0] == f"Wrote 7 clips and 2 mute rows for RVC to {to}."
    assert "ContentVec" not in "".join(lines)
    listed = rows(to)
    assert listed[5] == ["0_gt_wavs/1_1.wav", "3_feature32/1_1.npy", "2a_f0/1_1.wav.npy", "2b-f0nsf/1_1.wav.npy", "1"]
    copy = soundfile.info(to / "1_16k_wavs/0_0.wav")
    assert (copy.samplerate, copy.frames, copy.subtype) == (16000, 48000, "FLOAT")
    assert json.loads((to / "ttsray_export.json").read_text())["clips"]["1_1"] == "ben.take_5"
    assert not (to / "config.json").exists()  # RVC writes its own only where there is none
    assert f"  cp configs/v1/40k.json {to}/config.json" in lines
    (to / "config.json").write_text('{"train": {}, "model": {}}')
    assert "  cp" not in "".join(export_rvc(data, ALL, to))
    assert json.loads((to / "config.json").read_text())["data"] == {
        "max_wav_value": 32768.0,
        "sample_rate": 40000,
        "sampling_rate": 40000,
        "filter_length": 2048,
        "hop_length": 400,
        "win_length": 2048,
        "n_mel_channels": 125,
        "mel_fmin": 0.0,
        "mel_fmax": None,
    }

    wav, content, coarse, hz, _ = listed[-1]
    assert wav == "mute/0_gt_wavs/mute40k.wav"
    np.testing.assert_array_equal(soundfile.read(to / wav)[0], np.zeros(120_000))
    np.testing.assert_allclose(np.load(to / content), model[1](torch.zeros(1, 48000)).last_hidden_state[0], atol=1e-4)
    assert (np.load(to / coarse).tolist(), np.load(to / hz).tolist()) == ([1] * 301, [0] * 301)


def test_the_applio_layout_keeps_the_trainers_settings(tmp_path, make, model):
    to = tmp_path / "voice"
    to.mkdir()
    (to / "config.json").write_text('{"train": {"seed": 1}, "data": {"sample_rate": 48000, "x": 2}, "model": {}}')
    (to / "model_info.json").write_text('{"author": "me"}')
    lines = "\n".join(export_applio(make(usual=False), ALL, to))
    assert f"come from {model[0]}, not from ContentVec" in lines
    assert "was for 48000 Hz" in lines
    assert "Energy was left out" in lines
    listed = rows(to)
    assert listed[4] == [
        "sliced_audios/1_1_0.wav",
        "extracted/1_1_0.npy",
        "f0/1_1_0.wav.npy",
        "f0_voiced/1_1_0.wav.npy",
        "1",
    ]
    assert sorted(row[4] for row in listed if row[0] == "mute/sliced_audios/mute40000.wav") == ["0", "0", "1", "1"]
    config = json.loads((to / "config.json").read_text())
    assert (config["train"], config["data"]["sample_rate"], config["data"]["x"]) == ({"seed": 1}, 40000, 2)
    info = json.loads((to / "model_info.json").read_text())
    assert info == {"author": "me", "embedder_model": str(model[0]), "speakers_id": 2}


@pytest.mark.parametrize(("export", "reads_the_config"), [(export_rvc, True), (export_applio, False)])
def test_the_advice_for_many_speakers_suits_the_trainer(tmp_path, make, monkeypatch, export, reads_the_config):
    dataset = make()
    assert "emb_g" not in "".join(export(dataset, ALL, tmp_path / "voice"))
    monkeypatch.setattr("ttsray.targets.rvc._STOCK_SPEAKERS", 1)
    (advice,) = (line for line in export(dataset, ALL, tmp_path / "voice") if "emb_g.weight" in line)
    assert " 2" in advice and ("spk_embed_dim" in advice) == reads_the_config


def test_a_second_export_replaces_only_its_own_files(tmp_path, make):
    dataset, to = make(), tmp_path / "voice"
    export_rvc(dataset, ALL, to)
    for name in ("G_100.pth", "0_gt_wavs/mine.wav", "0_gt_wavs/0_0.spec.pt"):
        (to / name).write_text("theirs")
    before = snapshot(to)
    export_rvc(dataset, ALL, to)
    assert snapshot(to) == before

    export_rvc(dataset, Selection(where="speaker=ben"), to)
    assert [row[-1] for row in rows(to)] == ["1"] * 5
    # The cached spectrogram has gone too: 0_0.wav is now another clip.
    assert sorted(path.name for path in (to / "0_gt_wavs").iterdir()) == ["0_0.wav", "0_1.wav", "0_2.wav", "mine.wav"]
    assert (to / "G_100.pth").read_text() == "theirs"
    assert json.loads((to / "model_info.json").read_text())["speakers_id"] == 2


def test_an_interrupted_export_lists_nothing_and_can_be_repeated(tmp_path, make, monkeypatch):
    dataset, to, write = make(), tmp_path / "voice", rvc.stage_bytes
    export_applio(dataset, ALL, to)

    def fill_up(path, data, key):
        if "1_1" in Path(path).name:
            raise OSError("No space left on device")
        return write(path, data, key)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(rvc, "stage_bytes", fill_up)
        export_rvc(dataset, ALL, to)
    assert not list(to.rglob("*.partial"))
    assert not (to / "filelist.txt").exists()
    export_rvc(dataset, ALL, to)
    assert len(RVCDataset(to)) == 9
    assert not (to / "sliced_audios").exists()


@pytest.mark.parametrize(
    ("to", "present", "message"),
    [
        ("voice", {"filelist.txt": "theirs"}, "no export wrote it"),
        ("voice", {"0_gt_wavs/1_2.wav": "theirs"}, "no export wrote it"),
        ("voice", {"2a_f0": "a file"}, "not a folder"),
        ("voice", {"config.json": "{broken"}, "cannot be read as JSON"),
        ("voice", {"ttsray_export.json": '{"files": ["../out/dataset.json"]}'}, "damaged"),
        ("out/voice", {}, "inside the dataset"),
        ("corpus", {}, "holds the corpus"),
        ("a|b", {}, "cannot read from"),
        ("my.wavs/voice", {}, "cannot read from"),
    ],
)
def test_a_refused_export_changes_nothing(tmp_path, make, to, present, message):
    dataset = make()
    for name, text in present.items():
        storage.write_bytes(str(tmp_path / to / name), text.encode())
    before = snapshot(tmp_path)
    with pytest.raises(UsageError, match=message):
        export_rvc(dataset, ALL, tmp_path / to)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("settings", "message"), [({"pitch": False}, "needs pitch"), ({"features": "v1"}, "only v2")])
def test_applio_refuses_what_it_cannot_train_on(tmp_path, make, settings, message):
    with pytest.raises(UsageError, match=message):
        export_applio(make(**settings), ALL, tmp_path / "voice")


def test_mute_rows_need_the_very_same_encoder(tmp_path, make, model):
    dataset = make(folder=shutil.copytree(model[0], tmp_path / "model"))
    write_content_model(tmp_path / "model", seed=1)
    with pytest.raises(UsageError, match="not the file that made this dataset"):
        export_rvc(dataset, ALL, tmp_path / "voice")
    assert not (tmp_path / "voice").exists()
