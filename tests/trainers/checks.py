"""Export the sample corpus, have each trainer follow the printed steps, and compare what it got with the dataset."""

import csv
import json
import math
import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from tests.answers.standins import write_standins
from tests.rvc_datasets import write_content_model
from tests.speech_models import SAMPLE
from tests.targets.clip_corpus import export
from tests.trainers.harness import PRINTED, RESULT
from ttsray.cli.app import main
from ttsray.train import RVCCollator, RVCDataset, SpeechDataset, SpeechLoader

ROOT = Path(__file__).parents[2]
BIN = ROOT / ".venv-trainers/bin"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRAINER_TELEMETRY": "0",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "disabled",
}
MARKS = {
    "Did you water the tomatoes?": '"Did you water the tomatoes?"',
    "What a strange machine! It hums,": "“What a strange machine!” It hums—",
}
"""Quotes and dashes are what lists and trainers' cleaners get wrong."""
EXACT_S, TRIMMED_S = 0.05, 0.5  # Piper cuts the silence at a clip's ends


def run_python(arguments, folder):
    """In the trainers' environment."""
    environment = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}/tests/trainers/offline:{ROOT}",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HOME": str(folder / "hub"),
    }
    return subprocess.run([BIN / "python", *arguments], cwd=folder, env=os.environ | NO_TELEMETRY | environment)


def train(trainer, printed, folder):
    (folder / PRINTED).write_text(printed)
    assert run_python(["-m", f"tests.trainers.{trainer}"], folder).returncode == 0
    result = json.loads((folder / RESULT).read_text())
    assert result["steps"] >= 2
    assert result["losses"] and all(map(math.isfinite, result["losses"]))
    print(f"{trainer}: {len(result['clips'])} clips, {result['steps']} steps, losses {np.round(result['losses'], 2)}")
    return result["clips"]


def words_of(text):
    return re.findall(r"[\w']+", text.lower())


def assert_got_every_clip(clips, rows, tolerance_s=EXACT_S):
    got = sorted((words_of(text), duration_s) for text, duration_s in clips)
    listed = sorted((words_of(row["text"]), float(row["duration_s"])) for row in rows)
    assert [words for words, _ in got] == [words for words, _ in listed]
    assert [length for _, length in got] == pytest.approx([length for _, length in listed], abs=tolerance_s)


def rows_of(dataset, **selection):
    data = SpeechDataset(str(dataset), columns=["text", "duration_s"], **selection)
    return [data[index] for index in range(len(data))]


def ttsray(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, arguments), "--in-process"])
    assert stop.value.code == 0


@pytest.fixture(scope="module")
def sample_rows():
    with open(SAMPLE / "metadata.csv") as lines:
        return list(csv.DictReader(lines, delimiter="|"))


@pytest.fixture(scope="module")
def corpus(sample_rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    with open(path, "w") as file:
        for row in sample_rows:
            text = row["text"]
            for plain, marked in MARKS.items():
                text = text.replace(plain, marked)
            fields = {"audio": str(SAMPLE / row["audio_file"]), "text": text, "speaker": row["speaker_name"]}
            print(json.dumps(fields), file=file)
    return path


@pytest.fixture(scope="module")
def clips(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("clips") / "clips"
    ttsray("prepare", corpus, "--out", out, "--recipe", "clips")
    assert len(rows_of(out)) == 24
    return out


def test_a_trainer_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = f"import socket; socket.socket().connect({server.getsockname()})"
        assert run_python(["-c", program], tmp_path).returncode == 1


def test_piper(clips, tmp_path):
    printed = export(clips, "piper", tmp_path / "my voice")
    assert_got_every_clip(train("piper", printed, tmp_path), rows_of(clips), TRIMMED_S)


@pytest.mark.download
def test_piper_from_a_raw_recording(sample_rows, tmp_path):
    said = [row for row in sample_rows if row["speaker_name"] == "cori"]
    waves = [np.pad(soundfile.read(SAMPLE / row["audio_file"])[0], 22_050) for row in said]
    (tmp_path / "recordings").mkdir()
    soundfile.write(tmp_path / "recordings/a talk.mp3", np.concatenate(waves), 22_050)
    ttsray("transcribe", tmp_path / "recordings", "--out", tmp_path / "data", "--model", "openai/whisper-tiny")
    got = train("piper", export(tmp_path / "data", "piper", tmp_path / "voice", "--language", "en-GB"), tmp_path)

    assert_got_every_clip(got, rows_of(tmp_path / "data"), TRIMMED_S)
    words = {word for row in said for word in words_of(row["text"])}
    heard = {word for text, _ in got for word in words_of(text)}
    assert len(words & heard) > 2 / 3 * len(words)  # the smallest Whisper mishears some


def test_coqui_vits(clips, tmp_path):
    printed = export(clips, "ljspeech", tmp_path / "my voice", "--where", "speaker=lj")
    assert_got_every_clip(train("coqui_vits", printed, tmp_path), rows_of(clips, where=["speaker=lj"]))


@pytest.mark.parametrize(
    ("trainer", "layout", "name"),
    [
        ("xtts", "xtts", "my voice"),
        ("f5", "f5", "my voice"),
        ("csm", "audiofolder", "my voice"),
        ("omnivoice", "omnivoice", "voice"),  # it cannot read a path with a space
    ],
    ids=["xtts", "f5", "csm", "omnivoice"],
)
def test_all_speakers(trainer, layout, name, clips, tmp_path):
    assert_got_every_clip(train(trainer, export(clips, layout, tmp_path / name), tmp_path), rows_of(clips))


def test_chatterbox(corpus, clips, tmp_path):
    models = write_standins(tmp_path / "models", width=128, depth=2)
    ttsray("prepare", corpus, "--out", tmp_path / "data", "--recipe", "chatterbox", "--models", models)
    got = train("chatterbox", export(tmp_path / "data", "chatterbox", tmp_path / "my voice"), tmp_path)
    assert_got_every_clip(got, rows_of(clips))


def test_rvc_shaped_batches(corpus, tmp_path):
    """RVC is no package, so a small model of ours learns the spectrogram from what RVC's generator is given."""
    write_content_model(tmp_path / "content")
    settings = ["--recipe", "rvc", "--set", f"speech.model={tmp_path / 'content'}"]
    ttsray("prepare", corpus, "--out", tmp_path / "data", *settings)
    export(tmp_path / "data", "rvc", tmp_path / "logs/voice", "--models", tmp_path / "content")
    data = RVCDataset(str(tmp_path / "logs/voice"))

    pitches, speakers, head = torch.nn.Embedding(256, 32), torch.nn.Embedding(109, 32), torch.nn.Linear(32, 1025)
    optimizer = torch.optim.AdamW(torch.nn.ModuleList([pitches, speakers, head]).parameters())
    frames, losses = [], []
    for phone, _, pitch, _, spec, spec_lengths, _, _, sid in SpeechLoader(data, batch_size=8, collate_fn=RVCCollator()):
        loss = (head(phone + pitches(pitch) + speakers(sid)[:, None]).mT - spec).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        frames += spec_lengths.tolist()
        losses.append(loss.item())

    mute_frames = [298, 298]
    assert sorted(frames) == sorted([*RVCDataset(str(tmp_path / "data")).lengths, *mute_frames])
    assert len(losses) >= 2 and all(map(math.isfinite, losses))
