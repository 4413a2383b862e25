"""Datasets with word times. Each word is a tone of its own pitch, so a file tells which words it holds."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import soundfile

from tests.datasets import write_dataset
from tests.targets.clip_corpus import prepared, tone
from ttsray.store.dataset import open_dataset
from ttsray.text.words import word_spans

RATE, WORD_S = 8_000, 0.5
SAID = {"1455": "fourteen fifty-five", "1455,": "fourteen fifty-five,"}


def timed(text, pauses_s, tail=()):
    """A row whose words are followed by these pauses, in turn."""
    words, waves, starts_s = text.split(), [], []
    for number, (_, pause_s) in enumerate(zip(words, itertools.cycle(pauses_s))):
        starts_s.append(sum(map(len, waves)) / RATE)
        waves += [tone(number, WORD_S, RATE), np.zeros(round(pause_s * RATE), np.float32)]
    said = [SAID.get(word, word) for word in words]
    row = {"text": text, "wave": np.concatenate([*waves, np.float32(tail)]), "rate": RATE, "language": "en"}
    times = {"word_starts_s": starts_s, "word_ends_s": [start_s + WORD_S for start_s in starts_s]}
    return row, {"words": words, "spoken_words": said, "spoken_text": " ".join(said)} | times


def with_words(folder, rows, **options):
    plain = prepared(folder, [row for row, _ in rows], **options)
    return _with_columns(plain, [words for _, words in rows], folder / "timed")


def with_even_word_times(data, out):
    """A copy in which the words of each row share its length."""
    rows = []
    for row in open_dataset(data).read().sort_by("id").to_pylist():
        words = [row["text"][start:end] for start, end in word_spans(row["text"])]
        edges_s = np.linspace(0, row["duration_s"], len(words) + 1).tolist()
        rows.append({"words": words, "word_starts_s": edges_s[:-1], "word_ends_s": edges_s[1:]})
    return _with_columns(data, rows, out)


def _with_columns(data, rows, out):
    plain = open_dataset(data)
    table = plain.read().sort_by("id")
    for name, column in pa.Table.from_pylist(rows).to_pydict().items():
        table = table.append_column(name, pa.array(column))
    return write_dataset(out, table, recipe=plain.info.recipe, parts=plain.info.parts).location


def words_in(path):
    """The number of each whole word in a file."""
    samples, rate = soundfile.read(path)
    loud = np.flatnonzero(np.abs(samples) > 0.05)
    bursts = np.split(loud, np.flatnonzero(np.diff(loud) > rate // 50) + 1)
    assert [len(samples[burst[0] : burst[-1]]) / rate for burst in bursts] == pytest.approx(
        [WORD_S] * len(bursts), abs=0.01
    )
    peaks_hz = [np.abs(np.fft.rfft(samples[burst[0] : burst[-1]], rate)).argmax() for burst in bursts]
    return [round((peak_hz - 200) / 40) for peak_hz in peaks_hz]
