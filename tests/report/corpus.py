"""Datasets for the audit's tests: real measures and real embeddings, made without Ray."""

import csv
import functools
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import soundfile

import ttsray
from tests.corpora import read
from tests.datasets import write_dataset
from ttsray.audio.acoustics import estimate
from ttsray.audio.measure import measure
from ttsray.audio.resample import resample
from ttsray.core.arrays import to_column
from ttsray.core.database import Database
from ttsray.core.model_files import ModelFinder
from ttsray.steps.recognition.compare import Compare
from ttsray.steps.speaker.voice import Voice
from ttsray.store.audit import audit
from ttsray.store.audit.findings import FLAGS
from ttsray.store.audit.rows import BACKGROUND, BANDWIDTH, SNR
from ttsray.store.dataset import open_dataset
from ttsray.store.files import write_file

SAMPLE = Path(ttsray.__file__).parent / "sample"


def demo_clips():
    with (SAMPLE / "metadata.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="|"))
    return [read_clip(SAMPLE / row["audio_file"], row["text"], row["speaker_name"]) for row in rows]


def read_clip(path, text, speaker, rate=16_000):
    samples, own = soundfile.read(path, dtype="float32")
    return {"id": path.stem, "text": text, "speaker": speaker, "samples": resample(samples, own, rate), "rate": rate}


def with_noise(clip, snr_db, rng, slope=0):
    """The noise's power falls as the frequency to the power of `slope`, from 80 Hz: 0 is white, and 1 pink."""
    samples = clip["samples"]
    hertz = np.fft.rfftfreq(len(samples), 1 / clip["rate"])
    spectrum = np.fft.rfft(rng.normal(size=len(samples))) * (hertz >= 80) / np.maximum(hertz, 1) ** (slope / 2)
    noise = np.fft.irfft(spectrum, len(samples))
    mixed = samples + noise * samples.std() / noise.std() * 10 ** (-snr_db / 20)
    return clip | {"samples": mixed / max(np.abs(mixed).max(), 1)}


def by_telephone(clip):
    return clip | {"samples": resample(resample(clip["samples"], clip["rate"], 8000), 8000, clip["rate"])}


def with_heard(rows, heard):
    """The rows with what a recogniser `heard` for each id, and the verdicts of the real step."""
    batch = {"text": [row["text"] for row in rows], "asr_text": [heard[row["id"]] for row in rows]}
    batch["language"] = batch["asr_language"] = ["en"] * len(rows)
    batch["duration_s"] = [5.0] * len(rows)
    batch |= Compare().load({}, "cpu")(batch)
    return [row | {name: values[at] for name, values in batch.items()} for at, row in enumerate(rows)]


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
    """Save clips, and return their rows."""
    rows, waves = [], []
    for clip in clips:
        path, rate = folder / f"{clip['id']}.wav", clip["rate"]
        soundfile.write(path, clip["samples"], rate, "PCM_16")
        saved = soundfile.read(path, dtype="float32")[0]
        fields = {name: clip[name] for name in ("id", "text", "speaker")}
        rows.append(fields | {"audio": str(path), "duration_s": len(saved) / rate} | measure(saved, rate))
        rows[-1] |= dict(zip((SNR, BANDWIDTH), estimate(saved, rate), strict=True))
        waves.append(resample(saved, rate, 16_000))
    vectors = _encoder()({"audio": waves})["speaker_emb"]
    return [row | {"speaker_emb": vector} for row, vector in zip(rows, vectors, strict=True)]


def store(out, rows, **info):
    table = pa.Table.from_pylist([{name: row[name] for name in row if name != "speaker_emb"} for row in rows])
    if "speaker_emb" in rows[0]:
        vectors = [np.float32(row["speaker_emb"]) for row in rows]
        table = table.append_column("speaker_emb", to_column(vectors, pa.list_(pa.float32(), len(vectors[0]))))
    return write_measured(out, table, **{"shard_rows": 17} | info)


def write_measured(out, table, **info):
    """With the measures that the first release lacked declared, as their steps would."""
    dataset, later = (
        write_dataset(out, table, **info),
        {SNR, BANDWIDTH, BACKGROUND, "cer", "transcript_fault", "asr_text", "unwritten_s"},
    )
    columns = [replace(c, role="measure") if c.name in later else c for c in dataset.columns.values()]
    described = dataset.info.model_copy(update={"columns": columns})
    write_file(str(out), "dataset.json", described.model_dump_json().encode())
    return open_dataset(out)


def read_clips(sources: list[str], rate: int = 16_000) -> list[dict]:
    return [
        read_clip(Path(row["audio"]), row["text"], row["speaker"] or row["source"], rate)
        | {"id": str(number), "language": row["language"]}
        for number, row in enumerate(read(sources, locate=True))
        if row["reason"] is None
    ]


def flags_of(rows: list[dict], out: Path) -> list[set[str]]:
    flags: list[set[str]] = [set() for _ in rows]
    with Database() as database:
        audit(store(out, rows, shard_rows=1000), database)
        for row, flag in database.rows("SELECT row_index, flag FROM findings"):
            flags[row].add(FLAGS[flag])
    return flags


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
        labels = Counter(row["speaker"] for row in rows)
        spoilt = {row["speaker"] for row in rows if planted.get(row["id"]) == "wrong_speaker"}
        for row, flags in zip(rows, flags_of(rows, scratch / str(seed)), strict=True):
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
