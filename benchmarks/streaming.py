"""Stream a dataset from a mock S3, through a cache a tenth of its size. Linux only.

    python -m benchmarks.streaming [--rows 350000] [--shard-mb 1] [--delay-ms 0] [--rounds 3]

Rows are Mimi's: 8 codebooks of random codes at 12.5 frames a second, with lengths like LibriTTS's, and 100 letters.
The store runs in a process of its own, and counts the bytes that it sends for each shard. A rank is a process.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs

from tests import throttled_s3
from tests.datasets import write_dataset
from tests.ports import free_port
from tests.sampling import libritts_like
from ttsray.core.arrays import to_column
from ttsray.core.columns import Column
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset, SpeechLoader

OUT = "s3://bench/data"
RANKS = 8
MAX_TOKENS = 2500  # 200 s
CODES = Column("speech_codes", "int16", (8, None), vocab_size=2048, pad_id=0, frames_per_s=12.5, is_length=True)
FORK = multiprocessing.get_context("fork")


def serve(port, delay_s, connection):
    """Answers each message with the bytes sent since the last one, by path."""
    sent = Counter()
    with throttled_s3.serving(port) as proxy:
        store = proxy._store

        def counting(environ, start_response):
            time.sleep(delay_s)
            body = b"".join(store(environ, start_response))
            sent[environ["PATH_INFO"]] += len(body) * (environ["REQUEST_METHOD"] == "GET")
            return [body]

        proxy._store = counting
        while True:
            connection.send(dict(sent))
            sent.clear()
            connection.recv()


def write_rows(rows, shard_mb):
    pyarrow.fs.S3FileSystem(allow_bucket_creation=True, endpoint_override=os.environ["AWS_ENDPOINT_URL"]).create_dir(
        "bench"
    )
    rng = np.random.default_rng(0)
    seconds = libritts_like(rows) / 100
    frames = np.ceil(seconds * 12.5).astype(int)
    pieces = [
        to_column([rng.integers(0, 2048, (8, count), np.int16) for count in piece], CODES.type)
        for piece in np.array_split(frames, rows // 50_000 + 1)
    ]
    table = pa.table(
        {
            "id": [f"clip{number:08}" for number in rng.permutation(rows)],
            "text": [rng.integers(97, 123, 100, np.uint8).tobytes().decode() for _ in range(rows)],
            "duration_s": seconds,
            "speech_codes": pa.chunked_array(pieces),
        }
    )
    row_bytes = 8 * frames.mean() * 2 + 80
    write_dataset(OUT, table, shard_rows=int(shard_mb * 1e6 / row_bytes), columns=[CODES])


def train_rank(rank, cache_dir, cache_gb, barrier, connection):
    """The ranks wait for each other at every step, as they do for the gradients."""
    data = SpeechDataset(OUT, cache_dir=cache_dir, cache_gb=cache_gb)
    loader, steps = SpeechLoader(data, MAX_TOKENS, num_replicas=RANKS, rank=rank), []
    connection.send("opened")
    connection.recv()
    for batch in loader:
        if not steps:
            connection.send("first batch")
            connection.recv()
        barrier.wait()
        steps.append((batch["id"], int(batch["speech_codes_lengths"].sum()), batch["speech_codes_mask"].numel()))
    connection.send(steps)


def disk_bytes(folder):
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(FileNotFoundError):
                total += os.lstat(Path(parent, name)).st_blocks * 512
    return total


def train_node(cache_gb, count_sent):
    """The peak of the disk, the bytes sent (to open, for the first batch, for the rest), and each rank's steps."""
    barrier, done, peak = FORK.Barrier(RANKS), threading.Event(), [0]
    with tempfile.TemporaryDirectory() as cache_dir:
        pipes = [FORK.Pipe() for _ in range(RANKS)]
        count_sent()
        for rank, (_, theirs) in enumerate(pipes):
            FORK.Process(target=train_rank, args=(rank, cache_dir, cache_gb, barrier, theirs), daemon=True).start()

        def watch():
            while not done.wait(0.002):
                peak[0] = max(peak[0], disk_bytes(cache_dir))

        threading.Thread(target=watch, daemon=True).start()
        sent = []
        for _ in ("opened", "first batch"):
            for ours, _ in pipes:
                ours.recv()
            sent.append(count_sent())
            for ours, _ in pipes:
                ours.send("go on")
        ranks = [ours.recv() for ours, _ in pipes]
        done.set()
    return peak[0], [*sent, count_sent()], ranks


def waste(ranks):
    real = sum(frames for steps in ranks for _, frames, _ in steps)
    return 1 - real / sum(RANKS * max(padded for _, _, padded in step) for step in zip(*ranks, strict=True))


def rows_per_s(cache_dir, cache_gb):
    """One rank's whole epoch. The opening is not timed, so the cached loader has fetched everything by then."""
    loader = SpeechLoader(SpeechDataset(OUT, cache_dir=cache_dir, cache_gb=cache_gb), MAX_TOKENS)
    start = time.perf_counter()
    return sum(len(batch["id"]) for batch in loader) / (time.perf_counter() - start)


def in_child(function, *args):
    with FORK.Pool(1) as pool:
        return pool.apply(function, args)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=350_000)
    parser.add_argument("--shard-mb", type=float, default=1)
    parser.add_argument("--delay-ms", type=float, default=0, help="added to each request")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    port, (store, theirs) = free_port(), FORK.Pipe()
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    FORK.Process(target=serve, args=(port, args.delay_ms / 1000, theirs), daemon=True).start()
    store.recv()

    def count_sent():
        store.send("count")
        return Counter(store.recv())

    in_child(write_rows, args.rows, args.shard_mb)
    shards = in_child(open_dataset, OUT).info.shards
    total = sum(shard.bytes for shard in shards)
    cache_gb = total / 10 / 1e9
    print(f"{args.rows:,} rows, {total / 1e6:,.0f} MB in {len(shards)} shards; cache_gb={cache_gb:.4f}\n")

    peak, (index, early, late), ranks = train_node(cache_gb, count_sent)
    ids = [id for steps in ranks for batch, _, _ in steps for id in batch]
    assert len(ids) == len(set(ids)) == args.rows
    times_sent = [(early + late)[f"/bench/data/{shard.name}"] / shard.bytes for shard in shards]
    print(f"Local disk at its peak: {peak / 1e9 / cache_gb:.1%} of cache_gb")
    print(f"Fetched before the first batch: {(index + early).total() / total:.1%}")
    print(f"Of that, the index: {index.total() / total:.1%}")
    print(f"Times that a shard's bytes were sent in the epoch: {min(times_sent):.2f} to {max(times_sent):.2f}")
    print(f"Waste on {RANKS} ranks: {waste(ranks):.2%} streamed, {waste(train_node(None, count_sent)[2]):.2%} cached")
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[in_child(rows_per_s, folder, limit) for limit in (cache_gb, None)] for _ in range(args.rounds)]
    streamed, cached = map(statistics.median, zip(*rounds, strict=True))
    print(f"Rows a second: {streamed:,.0f} streamed, {cached:,.0f} cached, a ratio of {streamed / cached:.2f}")


if __name__ == "__main__":
    main()
