"""The audit gives the same flags and page for a large dataset, whose tables are files and come in pieces."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray import cloudpickle

from tests.report.corpus import write_measured
from ttsray.core import database
from ttsray.core.tasks import Tasks, with_database
from ttsray.report import write_report
from ttsray.store.audit.findings import FLAGS


def faulty_dataset(out, count, speakers, shard_rows):
    """A few rows have each fault, and the first two speakers are one voice."""
    rng = np.random.default_rng(0)

    def sometimes(fault, usual):
        return np.where(rng.random(count) < 0.04, fault, usual)

    speaker, duration_s = rng.integers(0, max(speakers, 1), count), rng.uniform(0.5, 12, count)
    voices = rng.normal(size=(speakers + 2, 16))[np.maximum(sometimes(rng.permutation(speaker), speaker), 1)]
    voices += rng.normal(size=voices.shape) * sometimes(2, 0.25)[:, None]
    letters = (duration_s * rng.normal(15, 1.5, count) * sometimes(3, 1)).astype(int)
    columns = {
        "id": [f"clip{number}" for number in rng.permutation(count)],
        "speaker": pa.array([f"s{number}" for number in speaker], mask=sometimes(True, not speakers)),
        "language": pa.array(["en", "EN", None, "de"]).take(rng.integers(0, 4, count)),
        "text": [
            None if row < shard_rows else "a" * n if row % 9 else "水" * (n // 3) for row, n in enumerate(letters)
        ],
        "duration_s": duration_s,
        "audio_hash": sometimes(rng.integers(0, 5, count), np.arange(count)).astype(str),
        "rms_db": rng.normal(-28, 7, count),
        "clipped_share": sometimes(0.01, 0),
        "leading_silence_s": sometimes(2, 0.1),
        "trailing_silence_s": np.zeros(count),
        "lost_chars": sometimes("ß", ""),
        "sample_rate": np.full(count, 22_050),
        "estimated_snr_db": sometimes(10, rng.uniform(25, 60, count)),
        "estimated_bandwidth_hz": sometimes(rng.uniform(3000, 5000, count), 11_000),
        "background_quality": np.where(np.arange(count) % 25, 4.0, 2.0),
        "unwritten_s": np.where(np.arange(count) % 31, 0.0, 2.0),
        "cer": rng.random(count),
        "transcript_fault": sometimes("other words are spoken", None),
        "speech_tokens": [list(range(int(seconds))) for seconds in duration_s],
        "speaker_emb": pa.FixedSizeListArray.from_arrays(voices.astype(np.float32).ravel(), 16),
    }
    recipe = {"name": "test", "limits": {"speech_tokens": 9}}
    return write_measured(out, pa.table(columns), shard_rows=shard_rows, recipe=recipe)


def report(out, dataset, tasks):
    counts = write_report(dataset, tasks)
    return counts, pq.read_table(out / "flags.parquet").to_pydict(), (out / "report.html").read_text()


@pytest.mark.parametrize("speakers", [0, 1, 8, 200])
def test_tables_in_files_give_what_tables_in_memory_do(tmp_path, monkeypatch, speakers):
    dataset = faulty_dataset(tmp_path, 600, speakers, 45)
    expected = report(tmp_path, dataset, Tasks())
    monkeypatch.setattr(database, "GROUP_ROWS", 70)
    assert report(tmp_path, dataset, Tasks()) == expected


def test_flags_are_stored_gravest_and_worst_first(tmp_path):
    counts, flags, _ = report(tmp_path, faulty_dataset(tmp_path, 600, 8, 45), Tasks())
    assert tuple(counts) == FLAGS
    order = [(FLAGS.index(flag), -score) for flag, score in zip(flags["flag"], flags["score"], strict=True)]
    assert order == sorted(order)


class Apart(Tasks):
    """Hands a function and its result over as Ray does, and notes the size of each result."""

    def __init__(self):
        super().__init__()
        self.result_bytes = []

    def compare(self, function):
        result = pickle.dumps(with_database(pickle.loads(cloudpickle.dumps(function))))
        self.result_bytes.append(len(result))
        return pickle.loads(result)


def test_one_task_does_it_all_and_returns_only_a_summary(tmp_path):
    dataset = faulty_dataset(tmp_path, 6000, 2000, 2000)
    tasks = Apart()
    tasks.driver_rows = 4000
    assert report(tmp_path, dataset, tasks) == report(tmp_path, dataset, Tasks())
    assert tasks.is_large
    assert len(tasks.result_bytes) == 1
    assert tasks.result_bytes[0] < 1000
