import ast
import json
import runpy
from pathlib import Path
from statistics import mean

import pytest
import torch

import ttsray.train
from tests.manual import ROOT, blocks
from tests.token_data import token_row, write_tokens
from ttsray.core.errors import UsageError
from ttsray.train import LUTConditioner, SpeechDataset, SpeechLoader

EXAMPLE = ROOT / "jobs" / "train_example.py"
ROWS = [token_row(number) for number in range(101)]
START, RESUME = next(b.text for b in blocks("docs/own-model.md") if "train_example.py" in b.text).splitlines()


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("ray.train")
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture
def out(tmp_path):
    write_tokens(tmp_path / "mimi-data", ROWS, recipe={"text": {"kind": "test"}}, shard_rows=10)
    return tmp_path / "mimi-data"


@pytest.fixture
def train(example, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        result = example["train"](example["parse_arguments"](command.split()[2:]))
        return json.loads(Path(result.checkpoint.path, "steps.json").read_text())

    return run


def test_two_processes_stop_mid_epoch_and_one_resumes(ray_session, train):
    first = train(f"{START} --max-tokens 100 --epochs 4 --max-steps 14")
    second = train(f"{RESUME} --max-tokens 100 --epochs 4 --loader-workers 1 --cache-gb 0.00002")
    assert (len(first), len(second)) == (2, 1)
    assert [step["loss"] for step in first[0]] == [step["loss"] for step in first[1]]
    assert first[0][-1]["epoch"] == second[0][0]["epoch"] == 1
    for epoch in range(4):
        seen = [id for rank in first + second for step in rank if step["epoch"] == epoch for id in step["ids"]]
        assert sorted(seen) == [row["id"] for row in ROWS]
    steps = first[0] + second[0]
    assert [step["step"] for step in steps] == list(range(1, len(steps) + 1))
    start, before_stop, after_stop, end = (mean(step["loss"] for step in steps[i:][:3]) for i in (0, 11, 14, -3))
    assert end < after_stop < before_stop < start and end < start / 2


def test_wrong_use_is_refused_before_training(ray_session, train):
    with pytest.raises(UsageError, match="more than max_tokens=10"):
        train(f"{START} --max-tokens 10")
    with pytest.raises(UsageError, match="3 workers need a CPU each"):
        train(f"{START} --workers 3")


def test_the_example_imports_public_names_only():
    imports = [node for node in ast.walk(ast.parse(EXAMPLE.read_text())) if isinstance(node, ast.ImportFrom)]
    own = {node.module: {name.name for name in node.names} for node in imports if node.module.startswith("ttsray")}
    assert own.keys() == {"ttsray", "ttsray.train"}
    assert own["ttsray"] <= set(ttsray.__all__)
    assert own["ttsray.train"] <= set(ttsray.train.__all__)


def test_ray_trains_own_wrapper_keeps_the_batches_and_the_count(example, out, ray_session, tmp_path):
    import ray.train.torch

    def work():
        loader = ray.train.torch.prepare_data_loader(SpeechLoader(SpeechDataset(out), 100))
        epochs = [[(batch["id"], loader.state_dict()) for batch in loader] for _ in range(2)]
        (tmp_path / f"{ray.train.get_context().get_world_rank()}.json").write_text(json.dumps(epochs))

    ray.train.torch.TorchTrainer(
        work,
        torch_config=example["LoopbackConfig"](backend="gloo"),
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=str(tmp_path)),
    ).fit()
    for rank in range(2):
        plain = SpeechLoader(SpeechDataset(out), 100, num_replicas=2, rank=rank)
        for steps in json.loads((tmp_path / f"{rank}.json").read_text()):
            expected = [[batch["id"], plain.state_dict()] for batch in plain]
            expected[-1][1] = plain.state_dict()  # the wrapper has already seen the pass end
            assert steps == expected


@pytest.mark.parametrize("speaker_dim", [8, None])
def test_padding_does_not_change_the_loss(example, out, tmp_path, speaker_dim):
    data = SpeechDataset(out, cache_dir=tmp_path)
    model = example["TextToTokens"](LUTConditioner.from_dataset(out, 16), 50, speaker_dim).eval()
    items = [data[index] for index in range(5)]
    torch.testing.assert_close(model(data.collate(items)), sum(model(data.collate([item])) for item in items))
