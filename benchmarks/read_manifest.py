"""Processor time and peak memory of reading a manifest, from 100,000 rows to a million.

Run as ``python -m benchmarks.read_manifest``. Each reading has a process of its own, which runs all the tasks in turn
with the blocks on disk. Its peak is therefore a bound on that of the driver and of any worker.
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

WORDS = ("the", "kettle", "is", "on", "and", "tea", "will", "be", "ready", "before", "anyone", "notices", "it")


def write_manifest(path: Path, layout: str, rows: int) -> None:
    """Texts of about 100 characters, as in LJSpeech. One row in a thousand repeats the one before it."""
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=20)).capitalize() for _ in range(1000)]
    with path.open("w") as file:
        for row in range(rows):
            name, text = f"clip-{row - (row % 1000 == 999):07}", f"{texts[row % 1000]} {row}."
            if layout == "ljspeech":
                print(name, text, text, sep="|", file=file)
            else:
                speaker = f"s{row // 1000}"
                record = {"path": f"wavs/{speaker}/{name}.wav", "text": text, "speaker": speaker, "dnsmos": 3.1}
                print(json.dumps(record), file=file)


def measure(path: Path, rows: int) -> tuple[float, float]:
    from ttsray.core.scratch import Scratch
    from ttsray.core.tasks import Tasks
    from ttsray.sources import SourceOptions, read_sources

    with tempfile.TemporaryDirectory() as folder:
        tasks = Tasks(Scratch(folder))
        if rows > tasks.driver_rows:
            tasks.scratch.share()
        start = time.process_time()
        corpus = read_sources([path], SourceOptions(), tasks=tasks)
        elapsed_s = time.process_time() - start
        assert corpus.count == rows and corpus.take(range(rows - 1000, rows))["reason"].null_count == 999
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return elapsed_s, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    sizes = parser.parse_args().rows
    print("| Format | Rows | File (MB) | Processor (s) | µs a row | Peak memory (MB) |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for layout in ("ljspeech", "jsonl"):
            for rows in sizes:
                write_manifest(path := Path(folder, "manifest"), layout, rows)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    elapsed_s, peak_mb = pool.submit(measure, path, rows).result()
                figures = f"{path.stat().st_size / 1e6:.0f} | {elapsed_s:.1f} | {elapsed_s / rows * 1e6:.1f}"
                print(f"| {layout} | {rows:,} | {figures} | {peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
