"""A small corpus that tests edit, with what a dataset made from it must hold, worked out without the pipeline."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import soundfile
import yaml
from tokenizers import Tokenizer, models

import ttsray
from tests.free_steps import embedding, tokens
from ttsray.core.tasks import Tasks
from ttsray.store.dataset import open_dataset
from ttsray.store.verify import examine

ROOT = Path(__file__).parents[1]
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789 ."


def find_problems(dataset):
    return examine(dataset, Tasks()).problems


class Project:
    """A corpus, a recipe of rigged parts, their control folder and an output folder."""

    def __init__(self, folder, clips=12, on_device=True):
        self.folder = folder
        self.out, self.control, self.manifest = folder / "out", folder / "control", folder / "corpus" / "list.jsonl"
        (self.control / "log").mkdir(parents=True)
        self.manifest.parent.mkdir()
        self.rows, self.waves = {}, {}
        self.size, self.stride, self.first_id = 6561, 61, 1
        self.samples = 4000
        self.on_device = on_device
        """Starting actors is most of a small run's time, so tests that are not about them keep to tasks."""
        self.more = {}
        """Further sections of the recipe."""
        for _ in range(clips):
            self.add()

    def add(self, id=None, **fields):
        id = id or f"clip{self.samples}"
        self.rows[id] = {"id": id, "path": f"{self.samples}.wav", "text": f"text {self.samples}.", "speaker": "anna"}
        self.rows[id] |= fields
        self.record(id)
        return id

    def record(self, id):
        """New audio, of a length that no other clip has."""
        self.waves[id] = np.random.default_rng(self.samples).uniform(-0.5, 0.5, self.samples).astype(np.float32)
        self.samples += 1
        soundfile.write(self.audio(id), self.waves[id], 16_000, subtype="FLOAT")

    def audio(self, id):
        return self.manifest.parent / self.rows[id]["path"]

    def cue(self, name, id=None, text=""):
        path = self.control / (name if id is None else f"{name}-{len(self.waves[id])}")
        path.write_text(text)
        return path

    def save(self):
        self.manifest.write_text("".join(json.dumps(row) + "\n" for row in self.rows.values()))
        vocabulary = {"[UNK]": 0} | {letter: self.first_id + i for i, letter in enumerate(LETTERS)}
        vocabulary |= {f"[UNUSED{i}]": i for i in range(1, self.first_id)}
        Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]")).save(str(self.folder / "letters.json"))
        kinds = "tests.rigged:" if self.on_device else "tests.rigged:Task"
        rigged = {"control": str(self.control)}
        recipe = {
            "audio": rigged | {"kind": "tests.rigged:Audio"},
            "speaker": rigged | {"kind": f"{kinds}Voice", "stride": self.stride},
            "speech": rigged | {"kind": f"{kinds}Speech", "size": self.size},
            "text": {"kind": "tokenizers", "model": str(self.folder / "letters.json")},
        }
        (self.folder / "recipe.yaml").write_text(yaml.safe_dump(recipe | self.more))

    def prepare(self, **options):
        self.save()
        self.log()
        return ttsray.prepare(self.manifest, self.out, self.folder / "recipe.yaml", progress=False, **options)

    def arguments(self, *more):
        self.save()
        return ["prepare", str(self.manifest), "--out", str(self.out), "--recipe", f"{self.folder}/recipe.yaml", *more]

    def start(self, *more, **popen):
        """The command, in a process of its own and with its own Ray."""
        command = [sys.executable, "-m", "tests.command", *self.arguments(*more)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes, **popen)

    def log(self):
        """What the parts did since the last call: by step, a list of (id, process, place)."""
        ids = {len(wave): id for id, wave in self.waves.items()}
        steps = {}
        for file in (self.control / "log").iterdir():
            for step, samples, pid, where in (line.split(" ") for line in file.read_text().splitlines()):
                steps.setdefault(step, []).append((ids.get(int(samples)), int(pid), where))
            file.unlink()
        return steps

    def work(self):
        return {step: sorted(id for id, _, _ in entries) for step, entries in self.log().items()}

    def expected(self, without=()):
        return {
            id: {
                "text": row["text"],
                "speaker": row["speaker"],
                "text_tokens": [self.first_id + LETTERS.index(letter) for letter in row["text"]],
                "speech_tokens": tokens(self.waves[id], self.size).tolist(),
                "speaker_emb": embedding(self.waves[id], self.stride).tolist(),
            }
            for id, row in self.rows.items()
            if id not in without
        }

    def published(self):
        dataset = open_dataset(self.out)
        assert find_problems(dataset) == []
        return by_id(dataset.read())

    def check(self, rejected=None):
        """`data/`, read as any Parquet reader would, holds the corpus as it now is."""
        rejected = rejected or {}
        assert by_id(pq.read_table(self.out / "data")) == self.published() == self.expected(without=rejected)
        rows = pq.read_table(self.out / "rejected.parquet").to_pylist()
        assert [(row["id"], row["reason"]) for row in rows] == [(i, rejected[i]) for i in self.rows if i in rejected]


def by_id(table):
    rows = table.select(["id", "text", "speaker", "text_tokens", "speech_tokens", "speaker_emb"]).to_pylist()
    assert len({row["id"] for row in rows}) == len(rows)
    return {row.pop("id"): row for row in rows}


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
