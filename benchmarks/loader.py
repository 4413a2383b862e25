"""How fast SpeechDataset opens and feeds a DataLoader, and in how much memory. Linux only.

    python -m benchmarks.loader [--rows 100000 1000000] [--shard-rows 25000]

A row has 256 random floats, short lists of tokens and 100 letters. A million take about 3 GB of temporary disk space.
An open is charged with the peak of all resident memory, the cache's mapped pages included. A loader is charged with
anonymous memory: the cache's pages are shared by all processes, and the system drops them when it needs the room.
"""

import argparse
import itertools
import tempfile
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
from ttsray.store.dataset import open_dataset
from ttsray.store.files import write_shard
from ttsray.train import BucketSampler, SpeechDataset

ADDED_ROWS = 1000
WORKERS = 2


def make_rows(rows, prefix):
    rng, tokens = np.random.default_rng(0), pa.list_(pa.int32())
    lengths = libritts_like(5000) // 16 + 1
    speech = [rng.integers(0, 6561, length, np.int32) for length in lengths]
    some = pa.table(
        {
            "text": [rng.integers(97, 123, 100, np.uint8).tobytes().decode() for _ in lengths],
            "speaker": rng.integers(0, 1000, len(lengths)).astype(str),
            "duration_s": lengths / 25,
            "text_tokens": to_column([rng.integers(1, 704, length // 2, np.int32) for length in lengths], tokens),
            "speech_tokens": to_column(speech, tokens),
            "prompt_tokens": to_column([ids[:10] for ids in speech], tokens),
        }
    )
    table = pa.concat_tables([some] * -(-rows // len(some))).slice(0, rows)
    table = table.add_column(0, "id", pa.array([f"{prefix}{number:08}" for number in rng.permutation(rows)]))
    return table.append_column(
        "speaker_emb", pa.FixedSizeListArray.from_arrays(rng.random(rows * 256, np.float32), 256)
    )


def write_rows(folder, rows, shard_rows):
    write_dataset(folder / "out", make_rows(rows, "clip"), shard_rows=shard_rows)


def add_rows(folder):
    dataset = open_dataset(folder / "out")
    dataset.info.shards.append(write_shard(dataset.location, "data", make_rows(ADDED_ROWS, "added")))
    (folder / "out" / "dataset.json").write_text(dataset.info.model_dump_json())


def anonymous_mb(pid=None):
    return sum(region.anonymous for region in psutil.Process(pid).memory_maps()) / 1e6


def peak_mb():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure_opening(folder):
    process = psutil.Process()
    resident, written, start = process.memory_info().rss / 1e6, process.io_counters().write_chars, time.process_time()
    SpeechDataset(folder / "out", cache_dir=folder)
    seconds, written = time.process_time() - start, process.io_counters().write_chars - written
    return f"{seconds:.2f} s, {peak_mb() - resident:.0f} MB, {written / 1e6:,.0f} MB"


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
    parser.add_argument("--shard-rows", type=int, default=25_000)
    args = parser.parse_args()
    print("Opens show processor time, added memory and bytes written.")
    print("Loaders show one loading process's memory, torch included, before → after up to 2,000 batches.\n")
    opens = f"First open | Later open | After adding {ADDED_ROWS:,} rows"
    print(f"| Rows | {opens} | No workers | {WORKERS} forked | {WORKERS} spawned |")
    print("|---|---|---|---|---|---|---|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            in_fresh_process(write_rows, folder, rows, args.shard_rows)
            cells = [f"{rows:,}", *(in_fresh_process(measure_opening, folder) for _ in range(2))]
            add_rows(folder)
            cells.append(in_fresh_process(measure_opening, folder))
            cells += [in_fresh_process(measure_loading, folder, method) for method in (None, "fork", "spawn")]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
