"""Each layout read as its trainer is known to read it, with none of the export's code."""

import csv
import gzip
import json
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa


class Entry(NamedTuple):
    path: Path
    text: object
    speaker: object = None
    side: str | None = None
    duration_s: float | None = None


def split(path):
    with path.open(encoding="utf-8") as file:
        return [line.strip().split("|") for line in file]


def quoted(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="|"))


def records(data):
    return [json.loads(line) for line in data.decode("ascii").splitlines()]


def existing(to, **names):
    return [(side, to / name) for side, name in names.items() if (to / name).exists()]


def ljspeech(to):
    return [Entry(to / "wavs" / f"{name}.wav", text) for name, _, text in split(to / "metadata.csv")]


def piper(to):
    return [Entry(to / file, text, *speaker) for file, *speaker, text in quoted(to / "metadata.csv")]


def xtts(to):
    for side, path in existing(to, train="metadata_train.csv", valid="metadata_eval.csv", test="metadata_test.csv"):
        header, *rows = quoted(path)
        assert header == ["audio_file", "text", "speaker_name"]
        yield from (Entry(to / file, text, speaker, side) for file, text, speaker in rows)


def gpt_sovits(to):
    (path,) = to.glob("*.list")
    return [Entry(Path(file), text, speaker) for file, speaker, _, text in split(path)]


def vits(to):
    for side, path in existing(to, train="train.txt", valid="val.txt", test="test.txt"):
        for (file, *speaker, text), cleaned in zip(split(path), split(Path(f"{path}.cleaned")), strict=True):
            assert cleaned[:-1] == [file, *speaker]
            yield Entry(Path(file), text, int(speaker[0]) if speaker else None, side)


def styletts2(to):
    assert any(len(line[0]) >= 50 for line in split(to / "Data/OOD_texts.txt")[:-1])
    for side, path in existing(to / "Data", train="train_list.txt", valid="val_list.txt", test="test_list.txt"):
        yield from (Entry(to / file, text, int(speaker), side) for file, text, speaker in split(path))


def f5(to):
    rows = pa.ipc.open_stream((to / "raw.arrow").read_bytes()).read_all().to_pylist()
    assert json.loads((to / "duration.json").read_text()) == {"duration": [row["duration"] for row in rows]}
    assert (to / "vocab.txt").read_text("utf-8").startswith(" \n")
    return [Entry(Path(row["audio_path"]), row["text"], duration_s=row["duration"]) for row in rows]


def audiofolder(to):
    for side, folder in existing(to, train="train", valid="validation", test="test"):
        for row in records((folder / "metadata.jsonl").read_bytes()):
            yield Entry(folder / row["file_name"], row["text"], row["speaker"], side)


def nemo(to):
    for side, path in existing(to, train="train_manifest.json", valid="val_manifest.json", test="test_manifest.json"):
        for row in records(path.read_bytes()):
            text = row.get("normalized_text", row["text"])
            yield Entry(Path(row["audio_filepath"]), text, row["speaker"], side, row["duration"])


def lhotse(to):
    for cut in records(gzip.decompress((to / "cuts.jsonl.gz").read_bytes())):
        (said,), (source,) = cut["supervisions"], cut["recording"]["sources"]
        yield Entry(
            Path(source["source"]), said.get("text", ""), said["speaker"], cut["custom"]["side"], cut["duration"]
        )


def kaldi(to):
    for side, folder in existing(to, train="train", valid="dev", test="test"):
        paths, texts, speakers, clips = (
            {id: rest for id, *rest in map(str.split, (folder / name).read_text("utf-8").splitlines())}
            for name in ("wav.scp", "text", "utt2spk", "spk2utt")
        )
        assert {id: [speaker] for speaker, ids in clips.items() for id in ids} == speakers
        assert list(paths) == list(texts) == sorted(paths, key=str.encode)
        yield from (Entry(Path(path), " ".join(texts[id]), speakers[id][0], side) for id, (path,) in paths.items())


def omnivoice(to):
    for side, path in existing(to, train="train.jsonl", valid="dev.jsonl", test="test.jsonl"):
        yield from (Entry(Path(row["audio_path"]), row["text"], side=side) for row in records(path.read_bytes()))


def voxcpm(to):
    for side, path in existing(to, train="train.jsonl", valid="val.jsonl", test="test.jsonl"):
        for row in records(path.read_bytes()):
            yield Entry(Path(row["audio"]), row["text"], None, side, row["duration"])


def pocket_tts(to):
    for side, path in existing(to, train="train.jsonl", valid="valid.jsonl", test="test.jsonl"):
        for row in records(path.read_bytes()):
            assert " ".join(word["word"] for word in row["words"]) == row["transcript"]
            yield Entry(Path(row["path"]), row["transcript"], None, side, row["duration"])


def moss_tts(to):
    return [Entry(Path(row["audio"]), row["text"]) for row in records((to / "train.jsonl").read_bytes())]


def fish(to):
    for side, folder in existing(to, train="train", valid="valid", test="test"):
        for path in folder.rglob("*.lab"):
            yield Entry(path.with_suffix(".wav"), path.read_text("utf-8"), path.parent.name, side)


def zipvoice(to):
    for side, path in existing(to, train="train.tsv", valid="dev.tsv", test="test.tsv"):
        with path.open(encoding="utf-8") as lines:
            rows = [line.strip().split("\t") for line in lines]
        assert len({file.replace("/", "_").replace(".", "_") for _, _, file in rows}) == len(rows)
        yield from (Entry(Path(file), text, side=side) for _, text, file in rows)


READERS = {
    reader.__name__.replace("_", "-"): reader
    for reader in (
        *(ljspeech, piper, xtts, gpt_sovits, vits, styletts2, f5, audiofolder, nemo, lhotse, kaldi),
        *(omnivoice, voxcpm, pocket_tts, moss_tts, fish, zipvoice),
    )
}
