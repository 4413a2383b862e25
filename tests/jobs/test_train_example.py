import json
import runpy
from pathlib import Path
from statistics import mean

import pytest
import torch

from tests.manual import blocks
from tests.token_data import token_row, write_tokens
from ttsray.core.errors import UsageError
from ttsray.train import LUTConditioner, SpeechDataset

ROWS = [token_row(number) for number in range(101)]
START, RESUME = next(b.text for b in blocks("docs/training.md") if "train_example.py" in b.text).splitlines()


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("ray.train")
    return runpy.run_path(str(Path(__file__).parents[2] / "jobs" / "train_example.py"))


@pytest.fixture
def out(tmp_path):
    write_tokens(tmp_path / "ttsray-demo", ROWS, recipe={"text": {"kind": "test"}}, shard_rows=40)
    return tmp_path / "ttsray-demo"


@pytest.fixture
def train(example, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        result = example["train"](example["parse_arguments"](command.split()[2:]))
        return json.loads(Path(result.checkpoint.path, "steps.json").read_text())

    return run


def test_two_processes_stop_mid_epoch_and_one_resumes(ray_session, train):
    first = train(f"{START} --max-tokens 100 --epochs 4 --max-steps 14")
    second = train(f"{RESUME} --max-tokens 100 --epochs 4 --loader-workers 1")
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


@pytest.mark.parametrize("speaker_dim", [8, None])
def test_padding_does_not_change_the_loss(example, out, tmp_path, speaker_dim):
    data = SpeechDataset(out, cache_dir=tmp_path)
    model = example["TextToTokens"](LUTConditioner.from_dataset(out, 16), 50, speaker_dim).eval()
    items = [data[index] for index in range(5)]
    torch.testing.assert_close(model(data.collate(items)), sum(model(data.collate([item])) for item in items))
