"""How fast SpeechDataset opens and feeds a DataLoader, and in how much memory. Linux only.

    python -m benchmarks.loader [--rows 100000 1000000]

Rows are shaped like Chatterbox's. A million take about 4 GB of temporary disk space. Memory is anonymous memory: the
cache's pages are shared by all processes, and the system drops them when it needs the room.
"""

import argparse
import itertools
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from torch.utils.data import DataLoader

from tests.datasets import write_dataset
from tests.sampling import libritts_like
from ttsray.core.arrays import to_column
from ttsray.train import BucketSampler, SpeechDataset

SHARD_ROWS = 5000
WORKERS = 2


def write_rows(out, rows):
    rng = np.random.default_rng(0)
    lengths, tokens = libritts_like(SHARD_ROWS) // 4, pa.list_(pa.int32())
    speech = [rng.integers(0, 6561, length, np.int32) for length in lengths]
    shard = pa.table(
        {
            "text": ["word " * (length // 10) for length in lengths],
            "speaker": rng.integers(0, 1000, SHARD_ROWS).astype(str),
            "duration_s": lengths / 25,
            "text_tokens": to_column([rng.integers(1, 704, length // 2, np.int32) for length in lengths], tokens),
            "speech_tokens": to_column(speech, tokens),
            "prompt_tokens": to_column([ids[:75] for ids in speech], tokens),
            "speaker_emb": to_column(list(rng.random((SHARD_ROWS, 256), np.float32)), pa.list_(pa.float32(), 256)),
        }
    )
    table = pa.concat_tables([shard] * -(-rows // SHARD_ROWS)).slice(0, rows)
    ids = pa.array([f"clip{number:08}" for number in rng.permutation(rows)])
    write_dataset(out, table.add_column(0, "id", ids), shard_rows=SHARD_ROWS)


def anonymous_mb(pid=None):
    return sum(region.anonymous for region in psutil.Process(pid).memory_maps()) / 1e6


def measure_opening(folder):
    finished, samples = threading.Event(), [anonymous_mb()]

    def watch():
        while not finished.wait(0.25):
            samples.append(anonymous_mb())

    threading.Thread(target=watch, daemon=True).start()
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        SpeechDataset(folder / "out", cache_dir=folder)
        seconds.append(time.perf_counter() - start)
        finished.set()
    return [f"{seconds[0]:.1f} s, {max(*samples, anonymous_mb()) - samples[0]:.0f} MB", f"{seconds[1]:.3f} s"]


def measure_loading(folder, start_method):
    data = SpeechDataset(folder / "out", cache_dir=folder)
    loader = DataLoader(
        data,
        batch_sampler=BucketSampler(data.lengths, max_tokens=5000),
        collate_fn=data.collate,
        num_workers=WORKERS if start_method else 0,
        multiprocessing_context=start_method,
        persistent_workers=bool(start_method),
    )
    batches = iter(loader)
    list(itertools.islice(batches, 2 * WORKERS))
    pids = [worker.pid for worker in active_children()] or [None]
    before = max(map(anonymous_mb, pids))
    start = time.perf_counter()
    rows = sum(len(batch["id"]) for batch in itertools.islice(batches, 2000))
    rate = rows / (time.perf_counter() - start)
    return f"{rate:,.0f} rows/s, {before:.0f} → {max(map(anonymous_mb, pids)):.0f} MB"


def in_fresh_process(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().rows
    print("Loaders show one loading process's memory, torch included, before → after up to 2,000 batches.\n")
    print(f"| Rows | First open, added memory | Later opens | No workers | {WORKERS} forked | {WORKERS} spawned |")
    print("|---|---|---|---|---|---|")
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_rows(folder / "out", rows)
            cells = [f"{rows:,}", *in_fresh_process(measure_opening, folder)]
            cells += [in_fresh_process(measure_loading, folder, method) for method in (None, "fork", "spawn")]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
