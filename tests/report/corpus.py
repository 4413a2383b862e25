"""Datasets for the audit's tests: real measures and real embeddings, made without Ray."""

import csv
import functools
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile

import ttsray
from tests.corpora import read
from tests.datasets import write_dataset
from ttsray.audio.measure import measure
from ttsray.audio.resample import resample
from ttsray.core.arrays import to_column
from ttsray.core.model_files import ModelFinder
from ttsray.core.tasks import Tasks
from ttsray.steps.speaker.voice import Voice
from ttsray.store.audit import audit
from ttsray.store.audit.findings import FLAGS, bit

SAMPLE = Path(ttsray.__file__).parent / "sample"


def demo_clips():
    with (SAMPLE / "metadata.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="|"))
    return [read_clip(SAMPLE / row["audio_file"], row["text"], row["speaker_name"]) for row in rows]


def read_clip(path, text, speaker):
    samples, rate = soundfile.read(path, dtype="float32")
    return {"id": path.stem, "text": text, "speaker": speaker, "samples": resample(samples, rate, 16_000)}


def plant(clips, count, rng):
    """Spoil clips in place, `count` for each kind of fault. Returns the flag that each id deserves."""
    clean, planted = rng.sample(clips, len(clips)), {}
    speakers = sorted({clip["speaker"] for clip in clips})
    while len(planted) < count:
        short, long = rng.sample(clean, 2)
        if len(long["text"]) >= 1.5 * len(short["text"]):
            short["text"], long["text"] = long["text"], short["text"]
            planted |= dict.fromkeys([short["id"], long["id"]], "speaking_rate")
            clean = [clip for clip in clean if clip["id"] not in planted]
    for _ in range(count):
        mislabelled, copied, loud = clean.pop(), clean.pop(), clean.pop()
        mislabelled["speaker"] = rng.choice([speaker for speaker in speakers if speaker != mislabelled["speaker"]])
        clips.append(copied | {"id": f"another_{copied['id']}"})
        loud["samples"] = np.clip(loud["samples"] / np.abs(loud["samples"]).max() * rng.uniform(2, 6), -1, 1)
        planted |= {mislabelled["id"]: "wrong_speaker", clips[-1]["id"]: "duplicate_audio", loud["id"]: "clipping"}
    return planted


@functools.cache
def _encoder():
    voice = Voice(model="resemblyzer", raise_to_db=-30)
    return voice.load(voice.find_files(ModelFinder(None)), "cpu")


def encode(clips, folder):
    """Save 16 kHz clips, and return their rows."""
    rows, waves = [], []
    for clip in clips:
        path = folder / f"{clip['id']}.wav"
        soundfile.write(path, clip["samples"], 16_000, "PCM_16")
        waves.append(soundfile.read(path, dtype="float32")[0])
        fields = {name: clip[name] for name in ("id", "text", "speaker")}
        rows.append(fields | {"audio": str(path), "duration_s": len(waves[-1]) / 16_000} | measure(waves[-1], 16_000))
    vectors = _encoder()({"audio": waves})["speaker_emb"]
    return [row | {"speaker_emb": vector} for row, vector in zip(rows, vectors, strict=True)]


def store(out, rows, **info):
    table = pa.Table.from_pylist([{name: row[name] for name in row if name != "speaker_emb"} for row in rows])
    if "speaker_emb" in rows[0]:
        vectors = [np.float32(row["speaker_emb"]) for row in rows]
        table = table.append_column("speaker_emb", to_column(vectors, pa.list_(pa.float32(), len(vectors[0]))))
    return write_dataset(out, table, **{"shard_rows": 17} | info)


def read_clips(sources: list[str]) -> list[dict]:
    return [
        read_clip(Path(row["audio"]), row["text"], row["speaker"] or row["source"])
        | {"id": str(number), "language": row["language"]}
        for number, row in enumerate(read(sources, locate=True))
        if row["reason"] is None
    ]


def trials(clean: list[dict], seeds: int, scratch: Path) -> Counter:
    """Totals over all seeds. Each kind of fault spoils about 2% of the clips, and at least two."""
    known = {id(clip["samples"]): row for clip, row in zip(clean, encode(clean, scratch), strict=True)}
    totals: Counter = Counter()
    for seed in range(seeds):
        clips = [dict(clip) for clip in clean]
        planted = plant(clips, 2 * max(len(clips) // 100, 1), random.Random(seed))
        rows = [
            (known.get(id(clip["samples"])) or encode([clip], scratch)[0])
            | {name: clip[name] for name in ("id", "text", "speaker", "language")}
            for clip in clips
        ]
        tasks = Tasks()
        with audit(store(scratch / str(seed), rows, shard_rows=1000), tasks) as result:
            bits = np.concatenate([notes.read(tasks.scratch, "flags")["flags"] for notes in result.notes])
        labels = Counter(row["speaker"] for row in rows)
        spoilt = {row["speaker"] for row in rows if planted.get(row["id"]) == "wrong_speaker"}
        for number, row in enumerate(rows):
            flags = {flag for flag in FLAGS if bits[number] & bit(flag)}
            if fault := planted.get(row["id"]):
                for name in (fault, "any"):
                    totals["planted", name] += 1
                    totals["found", name] += fault in flags
                continue
            totals["clean"] += 1
            totals["blamed", "any"] += bool(flags)
            totals.update(("blamed", flag) for flag in flags)
            # Of two clips that share a label and not a voice, nothing tells which one is wrong.
            totals["paired"] += flags == {"wrong_speaker"} and row["speaker"] in spoilt and labels[row["speaker"]] == 2
    return totals
