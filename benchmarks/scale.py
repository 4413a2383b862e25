"""How a run grows with its rows, using free encoders on quarter-second clips. Needs 2 GB of scratch space.

python -m benchmarks.scale
"""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.contenders import race
from tests import free_steps

FILES = 200_000
TEXT = "Row {} of a long list, in which each transcript is about as long as one of a real corpus would be."


def write_audio(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(FILES):
        if number % 1000 == 0:
            (folder / str(number // 1000)).mkdir()
        soundfile.write(folder / f"{number // 1000}/{number}.wav", rng.uniform(-0.5, 0.5, 4000), 16_000)


def write_manifest(folder: Path, rows: int) -> Path:
    """Rows beyond the number of files are further spans of the same files."""
    path = folder / f"{rows}.jsonl"
    with path.open("w") as file:
        for row in range(rows):
            copy, number = divmod(row, FILES)
            fields = {"id": f"clip-{row}", "audio_filepath": f"{number // 1000}/{number}.wav", "offset": copy / 100}
            print(json.dumps(fields | {"text": TEXT.format(row), "speaker": f"s{row % 500}"}), file=file)
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_audio(folder)
        sources = {rows: write_manifest(folder, rows) for rows in (13_100, 20_000, FILES, 1_000_000)}

        def prepare(rows: int, **options) -> dict:
            paths = {"source": sources[rows], "out": folder / f"out-{rows}"}
            return race("prepare", **paths, recipe="units", settings=free_steps.SETTINGS, **options)

        def show(measure: str, seconds: float, run: dict | None = None) -> None:
            print(
                f"| {measure} | {seconds:.1f} | {run['driver_bytes'] / 1e9:.2f} |"
                if run
                else f"| {measure} | {seconds:.1f} | |"
            )

        print("| Measure | Seconds | Driver's peak memory, GB |\n|---|---:|---:|")
        for rows in (13_100, 20_000, FILES):
            run = prepare(rows)
            assert run["rows"] == rows
            show(f"First run, {rows:,} rows", run["process_s"], run)
        run = prepare(1_000_000, stop_at_first_commit=True)
        show("Planning 1,000,000 rows, up to the first commit", run["first_s"], run)
        turns = [(prepare(13_100), race("bare_ray", actor=False)) for _ in range(3)]
        assert not any(rerun["encoded"] for rerun, _ in turns)
        rerun_s, empty_s = (statistics.median(run["process_s"] for run in runs) for runs in zip(*turns, strict=True))
        show("Unchanged rerun, 13,100 rows", rerun_s, turns[0][0])
        show("An empty Ray Data job, start to stop", empty_s)


if __name__ == "__main__":
    main()
