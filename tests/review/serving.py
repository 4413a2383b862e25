"""A small dataset of tones to review, and the command that serves it."""

import contextlib
import csv
import http.client
import json
import subprocess
import sys
from urllib.parse import urlencode, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from tests.datasets import write_dataset
from tests.projects import ROOT

RATE = 8000
MARKUP = '<img src=x onerror="window.ran=1"> & <b>{token}</b>'
FLAGS = [("c41", "wrong_transcript"), ("c07", "wrong_transcript"), ("c33", "noisy"), ("c41", "noisy")]


def tone(number):
    return (0.5 * np.sin(2 * np.pi * (200 + 20 * number) * np.arange(RATE) / RATE)).astype(np.float32)


def write_clips(folder, changes=None, count=70):
    """Clip `cN` is second N of one file. They are stored in reverse, and `changes` replaces fields by number."""
    soundfile.write(folder / "tones.wav", np.concatenate([tone(number) for number in range(count)]), RATE)
    heard = {41: {"text": "🙂 The cat sat on the mat.", "asr_text": "The cat sat on the roof."}}
    rows = [
        {"id": f"c{number:02}", "audio": str(folder / "tones.wav"), "start_s": number + 0.0, "end_s": number + 1.0}
        | dict.fromkeys(["text", "asr_text"], f"An {'odd' if number % 2 else 'even'} tone.")
        | {"speaker": ["anna", "ben", "cleo"][number % 3], "language": "en", "duration_s": 1.0}
        | heard.get(number, {})
        | (changes or {}).get(number, {})
        for number in reversed(range(count))
    ]
    dataset = write_dataset(folder / "out", pa.Table.from_pylist(rows), shard_rows=25)
    flags = pa.Table.from_pylist([{"id": id, "flag": flag, "detail": MARKUP} for id, flag in FLAGS])
    pq.write_table(flags.replace_schema_metadata({"content_key": dataset.content_key}), folder / "out/flags.parquet")
    return folder / "out"


def saved(out):
    """The filled cells of the corrections file, as any reader of CSV finds them."""
    with open(out / "corrections.csv", encoding="utf-8-sig", newline="") as file:
        return {row.pop("id"): {name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)}


class Served:
    def __init__(self, process):
        self.process = process
        self.printed = [process.stdout.readline().strip() for _ in range(3)]
        self.address = self.printed[0].removeprefix("Open ")
        self.port, self.token = urlsplit(self.address).port, self.address.partition("token=")[2]

    def ask(self, path, body=None, headers=None, **query):
        """The status and the bytes. Whatever the headers say, it goes to this server."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            target = f"{path}?{urlencode({'token': self.token} | query)}"
            connection.request(
                "GET" if body is None else "POST", target, json.dumps(body) if body else None, headers or {}
            )
            response = connection.getresponse()
            return response.status, response.read()


@contextlib.contextmanager
def serving(out, *options):
    """In a process that can import neither Ray nor torch."""
    code = "import sys; sys.modules.update(ray=None, torch=None); import tests.command"
    command = [sys.executable, "-c", code, "review", *map(str, [out, *options])]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Served(process)
        finally:
            process.kill()
