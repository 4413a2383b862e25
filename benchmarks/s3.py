"""A corpus and its dataset on a mock S3, with free encoders: requests for each clip, and what a delay costs.

python -m benchmarks.s3 CORPUS [--clips 4000] [--rounds 3] [--in-process] [--count]

The mock runs on the same cores, and takes more of them than the run does.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow.fs

from benchmarks.contenders import race
from benchmarks.speed import Bench
from tests import free_steps, throttled_s3
from tests.ports import free_port

DELAY_S = 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--clips", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--in-process", action="store_true", help="start no Ray")
    parser.add_argument("--count", action="store_true", help="only count the requests of a first run and a rerun")
    args = parser.parse_args()
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    os.environ.pop("AWS_ENDPOINT_URL_S3", None)
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_ACCESS_KEY_ID="mock", AWS_SECRET_ACCESS_KEY="mock", AWS_DEFAULT_REGION="us-east-1")

    with tempfile.TemporaryDirectory() as scratch, throttled_s3.serving(port) as proxy:
        store = pyarrow.fs.S3FileSystem(allow_bucket_creation=True, endpoint_override=endpoint, allow_delayed_open=True)
        store.create_dir("bucket")
        corpus = Bench(args.corpus, Path(scratch), 1).enlarged(args.clips, Path(scratch))
        for path in (path for path in corpus.rglob("*") if path.is_file()):
            with store.open_output_stream(f"bucket/corpus/{path.relative_to(corpus)}") as file:
                file.write(path.read_bytes())

        def run(name: str, out: str, delay_s: float = 0) -> dict:
            paths: list[str] = []
            proxy.reset()
            proxy.refuses = lambda _, path: paths.append(path) or time.sleep(delay_s)
            options = {"recipe": "units", "settings": free_steps.SETTINGS, "in_process": args.in_process}
            figures = race("prepare", source="s3://bucket/corpus/metadata.csv", out=f"s3://bucket/{out}", **options)
            places = Counter(re.sub(r"/\d+\b", "/N", re.sub(f"/{out}.*", "/DATASET", path)) for path in paths)
            print(f"{name}: {len(paths) / args.clips:.3f} requests a clip, {dict(proxy.requests)}")
            print(*(f"  {count:8,} {place}" for place, count in places.most_common(8)), sep="\n", flush=True)
            return figures

        if args.count:
            run("First run", "once")
            run("Unchanged rerun", "once")
            return
        rounds = [
            (run("First run", f"quick{number}"), run("With the delay", f"slow{number}", DELAY_S))
            for number in range(args.rounds)
        ]
        run("Unchanged rerun", "quick0")
    rates = {"Steady state": lambda one: one["speed"], "Whole process": lambda one: one["audio_s"] / one["process_s"]}
    for name, rate in rates.items():
        quick, slow = (statistics.median(map(rate, runs)) for runs in zip(*rounds, strict=True))
        print(f"{name}: {quick:,.0f}x real time. With {DELAY_S:g} s more a request: {slow:,.0f}x, {slow / quick:.0%}")


if __name__ == "__main__":
    main()
