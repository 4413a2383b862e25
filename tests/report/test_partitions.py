"""The audit gives the same flags and page however the rows are divided among tasks."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray import cloudpickle

from tests.report.corpus import write_measured
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.report import write_report
from ttsray.store.audit.findings import FLAGS
from ttsray.store.audit.medians import at_ranks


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
def test_tiny_partitions_give_what_one_does(tmp_path, speakers):
    dataset, tasks = faulty_dataset(tmp_path, 600, speakers, 45), Tasks()
    expected = report(tmp_path, dataset, Tasks())
    assert speakers != 8 or tuple(expected[0]) == FLAGS
    order = [(FLAGS.index(flag), -score) for flag, score in zip(expected[1]["flag"], expected[1]["score"], strict=True)]
    assert order == sorted(order)
    tasks.partition_rows, tasks.block_rows = 100, 70
    assert report(tmp_path, dataset, tasks) == expected


class Apart(Tasks):
    """Hands functions and results over as Ray does, and notes the size of the largest result."""

    largest = 0

    def map(self, function, items, *, spread=False):
        for item in items:
            result = pickle.dumps(pickle.loads(cloudpickle.dumps(function))(pickle.loads(pickle.dumps(item))))
            self.largest = max(self.largest, len(result))
            yield pickle.loads(result)


@pytest.mark.parametrize("speakers", [1, 4000])
def test_tasks_share_only_files_and_return_only_summaries(tmp_path, speakers):
    dataset = faulty_dataset(tmp_path / "out", 12_000, speakers, 4000)
    tasks = Apart(Scratch(str(tmp_path / "scratch")))
    tasks.scratch.share()
    tasks.partition_rows = tasks.driver_rows = 4000
    assert report(tmp_path / "out", dataset, tasks) == report(tmp_path / "out", dataset, Tasks())
    assert tasks.is_large and tasks.largest < 4000
    assert not list((tmp_path / "scratch").iterdir())


def test_few_rows_leave_a_shared_scratch_space_alone(tmp_path):
    tasks = Tasks(Scratch(str(tmp_path / "scratch")))
    tasks.scratch.share()
    assert write_report(faulty_dataset(tmp_path / "out", 100, 3, 50), tasks)
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("chunks", [1, 2, 9])
@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_values_at_ranks_agree_with_sorting(chunks, levels):
    rng = np.random.default_rng(chunks)
    groups, values = rng.geometric(0.4, 9000) % 30, rng.integers(0, levels, 9000).astype(float)
    values[:3000].sort()
    values[:200], values[-200:] = -np.inf, np.inf
    ends = np.sort(rng.integers(0, 9000, chunks - 1))
    pieces = [lambda piece=piece: piece for piece in zip(np.split(groups, ends), np.split(values, ends), strict=True)]
    shares = (0, 0.03, 0.5, 0.99, 1)
    size, found = at_ranks(pieces, 30, lambda size: [((size - 1) * share).astype(int) for share in shares])
    assert size.tolist() == np.bincount(groups, minlength=30).tolist()
    for group in range(30):
        own = np.sort(values[groups == group])
        expected = [own[int((len(own) - 1) * share)] if len(own) else np.nan for share in shares]
        np.testing.assert_array_equal([at_rank[group] for at_rank in found], expected)
