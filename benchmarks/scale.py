"""How a run grows with its rows, using free encoders on quarter-second clips. Needs 5 GB of scratch space.

python -m benchmarks.scale [FOLDER] [--release CHECKOUT]
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from tests import free_steps

FILES = 200_000
TEXT = "Row {} of a long list, in which each transcript is about as long as one of a real corpus would be."
RECIPE = {"recipe": "units", "settings": free_steps.SETTINGS}


def write_audio(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(FILES) if not (folder / "0").exists() else ():
        if number % 1000 == 0:
            (folder / str(number // 1000)).mkdir()
        soundfile.write(folder / f"{number // 1000}/{number}.wav", rng.uniform(-0.5, 0.5, 4000), 16_000)


def write_manifest(folder: Path, rows: int, together: int = 1) -> Path:
    """Rows beyond the number of files are further spans of the same files. ``together`` of them follow one another."""
    path = folder / f"list-{together}.jsonl"
    with path.open("w") as file:
        for row in range(rows):
            copy, number = divmod(row // together, FILES)
            copy = copy * together + row % together
            fields = {"id": f"clip-{row}", "audio_filepath": f"{number // 1000}/{number}.wav", "offset": copy / 500}
            print(json.dumps(fields | {"text": TEXT.format(row), "speaker": f"s{row % 500}"}), file=file)
    return path


def sizes(out: Path) -> dict[str, tuple[int, int]]:
    found = {}
    for folder, _, names in os.walk(out):
        for path in (f"{folder}/{name}" for name in names):
            with contextlib.suppress(OSError):  # files come and go
                stat = os.stat(path)
                found[path] = stat.st_size, stat.st_mtime_ns
    return found


def watch(source: Path, out: Path, checkout: Path = Path(__file__).parents[1], **options) -> dict:
    """Run `prepare` in a process of its own, and look at all its processes and files every second."""
    arguments = json.dumps({"source": source, "out": out} | RECIPE | options, default=str)
    command = [sys.executable, "-m", "benchmarks.contenders", "prepare", arguments]
    before, began = sizes(out), time.monotonic()
    cpu_s, peaks, shards, disk, driver_cpu_s = {}, {}, {}, 0, 0
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=checkout, env=environment) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                driver_cpu_s = sum(psutil.Process(driver.pid).cpu_times()[:2])
                for process in psutil.Process(driver.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error, OSError, IndexError):
                        cpu_s[process] = sum(process.cpu_times()[:2])
                        status = Path(f"/proc/{process.pid}/status").read_text()
                        peaks[process] = int(status.split("VmHWM:")[1].split()[0]) * 1024
            files = sizes(out)
            disk = max(disk, sum(size for size, _ in files.values()))
            shards |= {name.rpartition("/")[2]: size for name, (size, _) in files.items() if "/part-" in name}
            with contextlib.suppress(subprocess.TimeoutExpired):
                driver.wait(1)
        output = driver.communicate()[0]
    if driver.returncode:
        raise SystemExit("prepare failed")
    run, after = {"driver_cpu_s": driver_cpu_s} | json.loads(output.splitlines()[-1]), sizes(out)
    stored = sum(size for size, _ in after.values())
    return run | {
        "wall_s": time.monotonic() - began,
        "all_cpu_s": run["driver_cpu_s"] + sum(cpu_s.values()),
        "largest_bytes": max([run["driver_bytes"], *peaks.values()]),
        "stored_bytes": stored,
        "disk": max(disk, stored) / max(stored, 1),
        "shards_written": sum(shards.values()) / max(sum(s for name, (s, _) in after.items() if "/part-" in name), 1),
        "changed": sum(file[0] for name, file in after.items() if before.get(name) != file) / max(stored, 1),
    }


def show(measure: str, run: dict, *notes: str) -> None:
    memory = f"{run['driver_bytes'] / 1e6:,.0f} | {run['largest_bytes'] / 1e6:,.0f}"
    times = f"{run['wall_s']:,.1f} | {run['all_cpu_s']:,.1f}"
    print(f"| {measure} | {times} | {memory} | {run.get('jobs', '')} | {'; '.join(notes)} |", flush=True)


def run_twice(source: Path, out: Path, rows: int, by: str = "", **options) -> None:
    shutil.rmtree(out, ignore_errors=True)
    run = watch(source, out, **options)
    assert run["rows"] == run["encoded"] == rows
    stored = f"{run['stored_bytes'] / 1e6:,.0f} MB stored, {run['disk']:.2f} times that at the peak"
    show(f"First run, {rows:,} rows{by}", run, stored, f"rows written {run['shards_written']:.2f} times")
    run = watch(source, out, **options)
    assert run["encoded"] == run["changed"] == 0
    show(f"Unchanged rerun{by}", run)


def main(folder: Path, release: Path | None) -> None:
    write_audio(folder)
    print("| Run | Seconds | CPU seconds | Driver, MB | Largest process, MB | Ray Data jobs | |")
    print("|---|---:|---:|---:|---:|---:|---|")
    for rows in (100_000, 1_000_000):
        source, out = write_manifest(folder, rows), folder / f"out-{rows}"
        run_twice(source, out, rows)
    if release:
        run_twice(source, folder / "out-then", rows, ", by that release", checkout=release.absolute())
        run = watch(source, folder / "out-then")
        assert run["encoded"] == 0
        show("Rerun of that release's dataset", run)
    run = watch(write_manifest(folder, rows + 1000), out)
    assert run["encoded"] == 1000
    show("1,000 rows added", run, f"{run['changed']:.1%} of the stored bytes written")
    run = watch(write_manifest(folder, 10_000_000, together=50), folder / "dry", dry_run=True)
    assert run["rows"] == 10_000_000
    show("Dry run, 10,000,000 rows", run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="keep the corpus here, for another run")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="run a checkout of another release too")
    args = parser.parse_args()
    with contextlib.nullcontext(args.folder) if args.folder else tempfile.TemporaryDirectory() as name:
        main(Path(name).absolute(), args.release)
