"""The recipe `mimi`, from the demo's clips to the example training job, with a small random codec."""

import json
import runpy
import shutil
from statistics import mean

import numpy as np
import pytest
import soundfile
import torch
import torch.distributed as dist
import torchaudio
from torch.utils.data import DataLoader

from tests.answers import mimi
from tests.codec_models import SIZE, tiny_mimi
from tests.manual import ROOT
from tests.speech_models import SAMPLE
from tests.targets.clip_corpus import prepare
from tests.text_files import saved, voice_tokenizer
from ttsray.steps.speech.playback import players
from ttsray.train import BucketSampler, DistributedBucketSampler, LUTConditioner, SpeechDataset


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimi")
    header, *lines = (SAMPLE / "metadata.csv").read_text().replace("\naudio/", f"\n{SAMPLE}/audio/").splitlines()
    (folder / "list.csv").write_text("\n".join([header, *lines[0:3], *lines[8:11]]))
    settings = [f"speech.model={tiny_mimi(folder / 'model')}", "speech.codebooks=3", "speech.prompt_s=0.4"]
    settings.append(f"text.model={saved(voice_tokenizer(), folder / 'bpe.json')}")
    return prepare(folder / "list.csv", folder / "out", "mimi", settings=settings)


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("ray.train")
    return runpy.run_path(str(ROOT / "jobs/train_example.py"))


def test_items_hold_the_codes_of_transformers_and_play_as_there(out):
    data, model = SpeechDataset(out), mimi.load(str(out.parent / "model"))
    for item, length in zip(data, data.lengths, strict=True):
        samples, rate = soundfile.read(item["audio"], dtype="float32")
        expected = mimi.encode(model, torchaudio.transforms.Resample(rate, 24_000)(torch.tensor(samples)).numpy(), 3)
        assert item["speech_codes"].shape == expected.shape == (3, length)
        assert (item["speech_codes"].numpy() != expected).sum() <= 1
    assert data.info.vocab_sizes["speech_codes"] == SIZE.entries
    (player,) = players(data.info)
    sound, rate = player.play(expected, max_s=0.8)
    assert (player.problem, player.column, rate) == (None, "speech_codes", 24_000)
    np.testing.assert_allclose(sound, mimi.decode(model, expected[:, :10]), atol=1e-4 * np.abs(sound).max())


@pytest.mark.filterwarnings("ignore:The boundaries drop 0")
@pytest.mark.parametrize(
    "sampler", [lambda data: BucketSampler(data.lengths, 120), lambda data: DistributedBucketSampler(data, 2, [0, 99])]
)
def test_batches_take_the_prompt_and_the_voice_of_another_clip(out, sampler):
    own, data = {item["id"]: item for item in SpeechDataset(out)}, SpeechDataset(out, prompt="other")
    batches = list(DataLoader(data, batch_sampler=sampler(data), collate_fn=data.collate))
    assert sorted(id for batch in batches for id in batch["id"]) == sorted(own) and len(batches) < len(own)
    for batch in batches:
        for row, (id, other) in enumerate(zip(batch["id"], batch["prompt_id"], strict=True)):
            assert id != other and own[id]["speaker"] == own[other]["speaker"]
            assert torch.equal(batch["speech_codes"][row][:, batch["speech_codes_mask"][row]], own[id]["speech_codes"])
            assert torch.equal(batch["prompt_codes"][row], own[other]["speech_codes"][:, :5])
            assert torch.equal(batch["speaker_emb"][row], own[other]["speaker_emb"])


def test_padding_does_not_change_the_examples_loss(out, example):
    data = SpeechDataset(out)
    model = example["TextToTokens"](LUTConditioner.from_dataset(out, 16), SIZE.entries, 256, codebooks=3).eval()
    items = [data[index] for index in range(3)]
    torch.testing.assert_close(model(data.collate(items)), sum(model(data.collate([item])) for item in items))


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """This process as the example's only worker. test_train_example.py runs it under Ray Train."""
    folder = tmp_path / "checkpoint"
    monkeypatch.setattr("ray.train.get_checkpoint", lambda: None)
    monkeypatch.setattr("ray.train.report", lambda _, saved: shutil.copytree(saved.path, folder))
    monkeypatch.setattr("ray.train.torch.get_device", lambda: torch.device("cpu"))
    monkeypatch.setattr("ray.train.torch.prepare_model", lambda model: model)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield folder
    dist.destroy_process_group()


def test_the_example_learns_the_codes(out, example, checkpoint):
    arguments = example["parse_arguments"]([str(out), "--run", "run", "--epochs", "30"])
    example["train_worker"](example["worker_config"](arguments))
    (steps,) = json.loads((checkpoint / "steps.json").read_text())
    assert mean(step["loss"] for step in steps[-3:]) < 0.7 * steps[0]["loss"]
