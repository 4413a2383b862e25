"""How long ``ttsray show`` takes on a synthetic dataset, in a new process each time.

python -m benchmarks.show [--rows 1000000]
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tests.datasets import write_dataset
from ttsray.core.database import Database
from ttsray.store.audit import audit
from ttsray.store.flags import FLAGS_NAME, write_flags

OPTIONS = (
    "",
    "--by flags",
    "--where speaker=s7 --limit 40",
    "--where 'rms_db<p5' --sort rms_db --limit 40",
    "--sort -duration_s --limit 40",
)


def write_rows(out: str, rows: int) -> None:
    """1,000 speakers, texts of 12 random words, and a flag on one row in 20."""
    rng = np.random.default_rng(0)
    words = pa.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(10_000)])
    columns = {
        "id": [f"clip{number:09}" for number in range(rows)],
        "speaker": [f"s{number}" for number in rng.integers(0, 1000, rows)],
        "text": pc.binary_join_element_wise(*(words.take(rng.integers(0, len(words), rows)) for _ in range(12)), " "),
        "duration_s": rng.uniform(5, 6, rows),
        "rms_db": rng.normal(-25, 2, rows).astype(np.float32),
        "clipped_share": (0.01 * (rng.random(rows) < 0.05)).astype(np.float32),
    }
    dataset = write_dataset(out, pa.table(columns), shard_rows=25_000)
    with Database() as database:
        write_flags(dataset, audit(dataset, database), f"{out}/{FLAGS_NAME}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as out:
        write_rows(out, parser.parse_args().rows)
        print("| Options | Seconds | CPU seconds |\n|---|---:|---:|")
        for options in OPTIONS:
            began, before = time.monotonic(), os.times()
            command = [sys.executable, "-m", "tests.command", "show", out, *shlex.split(options)]
            subprocess.run(command, check=True, capture_output=True)
            after = os.times()
            cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
            print(f"| {options} | {time.monotonic() - began:.1f} | {cpu_s:.1f} |")


if __name__ == "__main__":
    main()
