"""Corpora of tones, each clip with its own pitch, so that an exported file tells which row it came from."""

import contextlib
import io
import json

import numpy as np
import pytest
import soundfile

import ttsray
from tests.in_process import run_in_process
from ttsray.cli.app import main

RATE = 44_100

AWKWARD = [
    {"id": "plain", "text": "A plain sentence."},
    {"id": "Plain", "text": '"Quoted" at the start, she said.', "speaker": "ben o'neil"},
    {"id": "../up/and away", "text": '"An open quote swallows rows'},
    {"id": "a|b", "text": "None"},
    {"id": "a%7Cb", "text": "Left | right", "speaker": "ben o'neil"},
    {"id": "你好", "text": "你好，一个世界。", "language": "zh-CN", "speaker": "小明"},
    {"id": "-x.wav", "text": "Привет, мир!", "language": "Russian"},
    {"id": "é" * 150, "text": "Back\\slash; “curly”, well-known"},
    {"id": '.q"uote\u00a0d', "text": "It's 5 o'clock."},
]
EVERY_SPEAKER = ["--where", "speaker=anna,ben o'neil,小明"]
"""Of those rows, for a list that names none."""


def tone(number, seconds=1.5, rate=RATE, level=0.4):
    return (level * np.sin(2 * np.pi * pitch(number) * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def pitch(number):
    return 200 + 40 * number


def number_of(path):
    samples, rate = soundfile.read(path)
    return round((np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) - 200) / 40)


def write_corpus(folder, rows):
    """A row's `wave` and `rate` replace its tone. One with a `path` has its file already."""
    (folder / "corpus").mkdir(exist_ok=True)
    lines = []
    for number, row in enumerate(rows):
        fields = {
            "id": f"c{number}",
            "path": f"{number}.wav",
            "text": f"Tone number {number}.",
            "speaker": "anna",
        } | row
        wave, rate = fields.pop("wave", tone(number)), fields.pop("rate", RATE)
        if "path" not in row:
            soundfile.write(folder / "corpus" / fields["path"], wave, rate, "FLOAT" if wave.dtype.kind == "f" else None)
        lines.append(json.dumps(fields) + "\n")
    (folder / "corpus/list.jsonl").write_text("".join(lines))
    return folder / "corpus/list.jsonl"


def prepare(source, out, recipe="clips", **options):
    with pytest.MonkeyPatch.context() as patch:
        run_in_process(patch)
        ttsray.prepare(source, out, recipe, progress=False, allow_shrink=True, **options)
    return out


def prepared(folder, rows, **options):
    return prepare(write_corpus(folder, rows), folder / "data", **options)


def export(data, layout, to, *options, status=0):
    """What the command printed: on failure, its error."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:  # noqa: SIM117
        with pytest.raises(SystemExit) as stop:
            main(["export", str(data), "--layout", layout, "--to", str(to), *map(str, options)])
    assert stop.value.code == status, errors.getvalue()
    return (errors if status else out).getvalue()


def notes(to):
    """The ids under each title."""
    found = {}
    for line in (to / "ttsray_notes.txt").read_text("utf-8").splitlines():
        if line.startswith("  "):
            found[next(reversed(found))].append(line[2:])
        else:
            found[line] = []
    return found


def noted(to, *words):
    return sorted(id for title, ids in notes(to).items() if all(word in title for word in words) for id in ids)
