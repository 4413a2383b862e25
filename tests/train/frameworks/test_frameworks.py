"""`runs.py` trains on one process, then on two under torchrun, then on one again. These tests read what it saved."""

import json
import os
import subprocess
import sys

import pytest

from tests.manual import ROOT
from tests.token_data import token_row, write_tokens

ROWS = [token_row(number) for number in range(90)]
IDS = [row["id"] for row in ROWS]
FRAMEWORKS = ["ddp", "accelerate", "lightning", "fabric", "trainer"]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GLOO_SOCKET_IFNAME": "lo"}

each_kind = pytest.mark.parametrize("kind", ["cached", "streamed"])
each_stop = pytest.mark.parametrize("stop", ["middle", "end"])


def launch(folder):
    command = [sys.executable, "-m", "tests.train.frameworks.runs", str(folder)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | OFFLINE, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-6000:]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    write_tokens(folder / "data", ROWS, shard_rows=3)
    launch(folder)
    return folder


def read(folder, name, ranks, what="steps"):
    return [json.loads((folder / f"{name}-{rank}-of-{ranks}.json").read_text())[what] for rank in range(ranks)]


def stop_at(folder, kind, stop, ranks):
    return json.loads((folder / f"stops-{kind}-{ranks}.json").read_text())[stop]


def in_epoch(by_rank, epoch, field="ids"):
    return [value for steps in by_rank for step in steps if step["epoch"] == epoch for value in step[field]]


@each_kind
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_epoch_has_every_row_once_in_new_batches_with_new_prompts(folder, framework, ranks, kind):
    run = read(folder, f"{framework}-{kind}-whole", ranks)
    assert [sorted(in_epoch(run, epoch)) for epoch in range(3)] == [IDS] * 3
    assert [step["epoch"] for step in run[0]] == [step["epoch"] for step in run[-1]]
    assert len({tuple(in_epoch(run, epoch)) for epoch in range(3)}) == 3
    prompts = [set(zip(in_epoch(run, epoch), in_epoch(run, epoch, "prompts"), strict=True)) for epoch in range(3)]
    assert len(prompts[0] & prompts[1]) < 30 and len(prompts[1] & prompts[2]) < 30
    assert run == read(folder, f"ddp-{kind}-whole", ranks)


@each_kind
@each_stop
@pytest.mark.parametrize(
    ("framework", "suffix"), [*((framework, "") for framework in FRAMEWORKS), ("accelerate", "-skipping")]
)
def test_a_resumed_run_is_the_unbroken_one(folder, framework, suffix, stop, kind):
    at = stop_at(folder, kind, stop, 2)
    before, after = (read(folder, f"{framework}-{kind}-{part}", 2) for part in (f"stop{at}", f"resume{at}{suffix}"))
    assert len(before[0]) == at
    assert [one + other for one, other in zip(before, after, strict=True)] == read(folder, f"ddp-{kind}-whole", 2)


@each_kind
@each_stop
@pytest.mark.parametrize(("saved_on", "resumed_on"), [(1, 2), (2, 1)])
@pytest.mark.parametrize("framework", [name for name in FRAMEWORKS if name != "trainer"])
def test_a_run_resumes_on_another_number_of_ranks(folder, framework, saved_on, resumed_on, stop, kind):
    at = stop_at(folder, kind, stop, saved_on)
    before = read(folder, f"{framework}-{kind}-stop{at}", saved_on)
    after = read(folder, f"{framework}-{kind}-resize{at}", resumed_on)
    assert [sorted(in_epoch(before + after, epoch)) for epoch in range(3)] == [IDS] * 3
    assert len(after[0]) == len(after[-1])


@each_kind
@each_stop
@pytest.mark.parametrize(("saved_on", "resumed_on"), [(1, 2), (2, 1)])
def test_trainer_stops_on_another_number_of_ranks(folder, saved_on, resumed_on, stop, kind):
    at = stop_at(folder, kind, stop, saved_on)
    for said in read(folder, f"trainer-{kind}-resize{at}", resumed_on, "said"):
        assert f"the number of ranks was {saved_on}, and is {resumed_on}" in said


@pytest.mark.parametrize(("saved_on", "resumed_on"), [(1, 2), (2, 1)])
def test_lightning_validates_on_all_rows_after_each_epoch_of_a_resized_run(folder, saved_on, resumed_on):
    at = stop_at(folder, "cached", "middle", saved_on)
    validations = read(folder, f"lightning-cached-resize{at}", resumed_on, "validations")
    assert [sorted(in_epoch(validations, epoch)) for epoch in (1, 2)] == [IDS] * 2


@each_stop
@pytest.mark.parametrize("suffix", ["", "-with-max-steps"])
def test_lightnings_default_checkpoint_resumes_the_unbroken_run(folder, stop, suffix):
    at = stop_at(folder, "cached", stop, 2)
    before = read(folder, f"lightning_defaults-cached-stop{at}", 2)
    after = read(folder, f"lightning_defaults-cached-resume{at}{suffix}", 2)
    assert [one + other for one, other in zip(before, after, strict=True)] == read(folder, "ddp-cached-whole", 2)


@each_stop
@pytest.mark.parametrize(("saved_on", "resumed_on"), [(1, 2), (2, 1)])
def test_lightnings_default_checkpoint_resumes_on_another_number_of_ranks(folder, saved_on, resumed_on, stop):
    at = stop_at(folder, "cached", stop, saved_on)
    before = read(folder, f"lightning_defaults-cached-stop{at}", saved_on)
    after = read(folder, f"lightning_defaults-cached-resize{at}", resumed_on)
    assert [sorted(in_epoch(before + after, epoch)) for epoch in range(3)] == [IDS] * 3


def test_lightnings_predict_takes_an_iterator_and_says_so(folder):
    said = json.loads((folder / "predictions.json").read_text())
    assert sorted(id for batch in said["with an iterator"] for id in batch) == IDS
    assert "iter(loader)" in said["with the loader"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_framework_that_gets_a_sampler_stops_and_names_the_loader(folder, ranks):
    said = json.loads((folder / f"samplers-0-of-{ranks}.json").read_text())
    assert len(said) == 10
    assert {use: text for use, text in said.items() if "SpeechLoader" not in text} == {}


def test_accelerate_gets_its_batches_on_its_device(folder):
    assert json.loads((folder / "devices.json").read_text()) == ["meta", "meta"]
