"""Compare bucket samplers on 8 ranks: waste, overlap, repeats, and the cost of an epoch of 10M items.

python -m benchmarks.sampler [--scale 0.05]
"""

import argparse
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
from lhotse import CutSet, MonoCut
from lhotse.dataset import DynamicBucketingSampler
from torch.utils.data import BatchSampler
from transformers.trainer_pt_utils import DistributedLengthGroupedSampler

from tests.sampling import libritts_like, ljspeech_like, overlap, waste
from ttsray.train import BucketSampler, DistributedBucketSampler

RANKS = 8
MAX_FRAMES = 20_000
BATCH_SIZE = 32
LHOTSE_TIMED_ITEMS = 200_000


def ttsray_batches(lengths, epoch, rank, **limit):
    sampler = BucketSampler(lengths, num_replicas=RANKS, rank=rank, **limit)
    sampler.set_epoch(epoch)
    return sampler


def vits_batches(lengths, epoch, rank):
    boundaries = range(0, lengths.max() + 100, 100)
    with warnings.catch_warnings(action="ignore"):
        sampler = DistributedBucketSampler(SimpleNamespace(lengths=lengths), BATCH_SIZE, boundaries, RANKS, rank)
    sampler.set_epoch(epoch)
    return sampler


def transformers_batches(lengths, epoch, rank):
    sampler = DistributedLengthGroupedSampler(RANKS * BATCH_SIZE, num_replicas=RANKS, rank=rank, lengths=lengths)
    sampler.set_epoch(epoch)
    return BatchSampler(sampler, BATCH_SIZE, drop_last=False)


def lhotse_batches(lengths, epoch, rank, buckets, sampler_class=DynamicBucketingSampler):
    cuts = CutSet([MonoCut(str(item), 0, length / 100, 0) for item, length in enumerate(lengths)])
    with warnings.catch_warnings(action="ignore"):  # it advises lazy cuts, which would add parsing to its time
        sampler = sampler_class(
            cuts, max_duration=MAX_FRAMES / 100, num_buckets=buckets, shuffle=True, world_size=RANKS, rank=rank
        )
    sampler.set_epoch(epoch)
    return sampler


def lhotse_epoch(lengths, epoch, buckets):
    """Each of Lhotse's ranks makes the batches of all, and keeps its own. Recording one rank spares seven passes."""
    batches = []

    class Recording(DynamicBucketingSampler):
        def _next_batch(self):
            batch = super()._next_batch()
            batches.append([int(cut.id) for cut in batch])
            return batch

    for _ in lhotse_batches(lengths, epoch, 0, buckets, Recording):
        pass
    steps = [batches[start : start + RANKS] for start in range(0, len(batches), RANKS)]
    if len(steps[-1]) < RANKS:  # as Lhotse does: share out a short last step, with repeats if there are too few items
        items = np.concatenate(steps[-1])
        steps[-1] = [batch.tolist() for batch in np.array_split(np.resize(items, max(len(items), RANKS)), RANKS)]
    return steps


SAMPLERS = {
    "ttsray `BucketSampler`, token budget": partial(ttsray_batches, max_tokens=MAX_FRAMES),
    "ttsray `BucketSampler`, fixed size": partial(ttsray_batches, batch_size=BATCH_SIZE),
    "ttsray `DistributedBucketSampler` (VITS, RVC), a bucket per second": partial(vits_batches),
    "transformers `DistributedLengthGroupedSampler`, groups of 256": partial(transformers_batches),
    "Lhotse `DynamicBucketingSampler`, 30 buckets": partial(lhotse_batches, buckets=30),
    "Lhotse `DynamicBucketingSampler`, 100 buckets": partial(lhotse_batches, buckets=100),
}


def native(sampler, lengths):
    """The lengths in the form that a sampler is fastest with."""
    return lengths.tolist() if sampler.func in (transformers_batches, lhotse_batches) else lengths


def measure_quality(sampler, lengths):
    given = native(sampler, lengths)
    first, second = (
        lhotse_epoch(given, epoch, **sampler.keywords)
        if sampler.func is lhotse_batches
        else list(zip(*(sampler(given, epoch, rank) for rank in range(RANKS)), strict=True))
        for epoch in (0, 1)
    )
    items = [item for step in first for batch in step for item in batch]
    repeated = len(items) - len(set(items))
    return f"{100 * waste(first, lengths):.1f}", f"{100 * overlap(first, second):.1f}", f"{repeated:,}"


def time_epoch(name, lengths_file):
    """CPU seconds and peak added megabytes, for one rank to plan an epoch and draw all its batches."""
    lengths = native(SAMPLERS[name], np.load(lengths_file))
    process, finished = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch():
        nonlocal peak
        while not finished.wait(0.002):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.thread_time()
    for _ in SAMPLERS[name](lengths, 0, 0):
        pass
    finished.set()
    return time.thread_time() - start, (peak - before) / 1e6


def measure_cost(name, lengths):
    if SAMPLERS[name].func is lhotse_batches:
        timed = lengths[: min(LHOTSE_TIMED_ITEMS, len(lengths) // 10)]
        sampler = SAMPLERS[name](timed.tolist(), 0, 0)
        start = time.thread_time()
        for _ in sampler:
            pass
        seconds = (time.thread_time() - start) * len(lengths) / len(timed)
        return f"about {seconds:.0f} (extrapolated from {len(timed):,}), streaming"
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
        np.save(path := Path(folder, "lengths.npy"), lengths)
        return "{:.2f}, {:,.0f}".format(*fresh_process.submit(time_epoch, name, path).result())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="shrink the two large sets of lengths by this factor")
    scale = parser.parse_args().scale
    corpora = (ljspeech_like(), libritts_like(int(350_000 * scale)))
    many = libritts_like(int(10_000_000 * scale))
    print(f"{RANKS} ranks; {MAX_FRAMES // 100} s of padded audio or {BATCH_SIZE} items per batch.", end=" ")
    print(f"Each pair is LJSpeech-like ({len(corpora[0]):,} clips) / LibriTTS-like ({len(corpora[1]):,}).\n")
    print(f"| Sampler | Waste % | Overlap % | Repeated clips | {len(many):,} items: CPU s, MB |\n|---|---|---|---|---|")
    for name, sampler in SAMPLERS.items():
        pairs = zip(*(measure_quality(sampler, lengths) for lengths in corpora), strict=True)
        print("|", " | ".join([name, *map(" / ".join, pairs), measure_cost(name, many)]), "|", flush=True)


if __name__ == "__main__":
    main()
