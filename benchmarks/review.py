"""How quickly ttsray review answers on a large dataset.

    python -m benchmarks.review [--rows 1000000]

The rows are synthetic: 15 words each, 1,000 speakers, and a flag on one in twenty. A time is the processor's, for the
server's part of a request, with the status that every answer carries.
"""

import argparse
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.datasets import write_dataset
from ttsray.review.session import Session


def write_rows(out: str, count: int) -> None:
    rng = np.random.default_rng(0)
    words = pa.array([rng.integers(97, 123, rng.integers(2, 10), np.uint8).tobytes().decode() for _ in range(20_000)])
    text = pc.binary_join_element_wise(*(words.take(rng.integers(0, len(words), count)) for _ in range(15)), " ")
    ids = pa.array([f"clip{number:08}" for number in rng.permutation(count)])
    columns = {"id": ids, "audio": ids, "text": text, "asr_text": pc.utf8_slice_codeunits(text, 2)}
    columns |= {"speaker": rng.integers(0, 1000, count).astype(str), "duration_s": rng.uniform(1, 15, count)}
    columns["quality"] = rng.uniform(1, 5, count)
    write_dataset(out, pa.table(columns), shard_rows=25_000)
    flagged = ids[: count // 20]
    flags = {"id": flagged, "flag": ["noisy"] * len(flagged), "detail": ["12 dB"] * len(flagged)}
    pq.write_table(pa.table(flags), f"{out}/flags.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as out:
        write_rows(out, rows)
        start = time.process_time()
        session = Session(out)
        print(f"| {rows:,} rows | Seconds |\n|---|---:|\n| Start | {time.process_time() - start:.2f} |")
        requests = {
            "The speakers": session.speakers,
            "First page": session.page,
            "A page in the middle": lambda: session.page(start=f"clip{rows // 2:08}"),
            "Filter by speaker": lambda: session.page(speaker="7"),
            "Sort by quality": lambda: session.page(sort="quality"),
            "Search for two words": lambda: session.page(words="abc de"),
            "Save an edit": lambda: session.edit("clip00000001", "text", "Other words.", None),
            "Merge two speakers": lambda: session.merge("7", "8"),
            "Drop a speaker": lambda: session.choose("9", "drop"),
        }
        for name, request in requests.items():
            start = time.process_time()
            request(), session.status()
            print(f"| {name} | {time.process_time() - start:.2f} |")


if __name__ == "__main__":
    main()
