"""How fast `ttsray export` cuts clips, beside an ffmpeg call per clip on all cores. Linux only.

    python -m benchmarks.export [--minutes 120] [--runs 3] [--keep DIR]

The demo's speech is repeated to that length and cut into clips of 2 to 11 s, once as a WAV file for each clip and once
as spans of MP3 recordings of 20 minutes. Both contenders write 16-bit mono WAV at 22,050 Hz to an empty folder. They
take turns, and the table has medians. ttsray's time is that of its whole process, with its checks and its list.
"""

import argparse
import itertools
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

import ttsray
from ttsray.audio.resample import resample
from ttsray.store.dataset import open_dataset

RATE = 22_050
RECORDING_S = 1200
TTSRAY = [sys.executable, "-c", "from ttsray.cli.app import main; main()"]
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error"]


def recordings(minutes, rate):
    """Each one's samples, and its clips' spans in seconds."""
    rng, files = np.random.default_rng(0), sorted(Path(ttsray.__file__).parent.glob("sample/audio/*"))
    tape = resample(np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files]), RATE, rate)
    for start_s in range(0, round(minutes * 60), RECORDING_S):
        length_s = min(RECORDING_S, round(minutes * 60) - start_s)
        edges = np.cumsum([0, *rng.triangular(2, 7, 11, length_s)]).round(3)
        edges = edges[edges < length_s].tolist()
        yield np.resize(np.roll(tape, start_s), length_s * rate), list(itertools.pairwise(edges))


def write_clips(folder, minutes, rate=24_000):
    for number, (samples, spans) in enumerate(recordings(minutes, rate)):
        for start_s, end_s in spans:
            name = f"{number}-{start_s}.wav"
            soundfile.write(folder / name, samples[round(start_s * rate) : round(end_s * rate)], rate)
            yield {"path": name}


def write_recordings(folder, minutes, rate=44_100):
    for number, (samples, spans) in enumerate(recordings(minutes, rate)):
        encode = [*FFMPEG, "-f", "f32le", "-ar", str(rate), "-i", "-", "-b:a", "64k", "-compression_level", "9"]
        subprocess.run([*encode, "-y", folder / f"{number}.mp3"], input=samples.tobytes(), check=True)
        yield from ({"path": f"{number}.mp3", "start": start_s, "end": end_s} for start_s, end_s in spans)


CORPORA = {"A WAV file for each clip, 24 kHz": write_clips, "Spans of MP3 recordings, 44.1 kHz": write_recordings}


def prepare(folder, write, minutes):
    if not (folder / "data/dataset.json").exists():
        (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
        rows = (row | {"id": f"c{at}", "text": f"Clip {at}."} for at, row in enumerate(write(corpus, minutes)))
        (corpus / "list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = ["prepare", corpus / "list.jsonl", "--out", folder / "data", "--recipe", "clips"]
        subprocess.run([*TTSRAY, *command], check=True, stdout=subprocess.DEVNULL)
    return open_dataset(folder / "data").read(["id", "audio", "start_s", "duration_s"]).to_pylist()


def with_ttsray(data, rows, to):
    subprocess.run([*TTSRAY, "export", data, "--layout", "piper", "--to", to], check=True, capture_output=True)


def with_ffmpeg(data, rows, to):
    def cut(row):
        span = [] if row["start_s"] is None else ["-ss", str(row["start_s"]), "-t", str(row["duration_s"])]
        output = ["-ac", "1", "-ar", str(RATE), "-c:a", "pcm_s16le", to / f"wavs/{row['id']}.wav"]
        subprocess.run([*FFMPEG, *span, "-i", row["audio"], *output], check=True)

    (to / "wavs").mkdir(parents=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(cut, rows))


def timed(contender, *arguments):
    """Seconds on the clock, and of the child processes' processor time."""

    def now():
        return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    start = now()
    contender(*arguments)
    return now() - start


def compare(folder, rows, runs):
    times, to = {with_ffmpeg: [], with_ttsray: []}, folder / "to"
    for _ in range(runs):
        for contender, own in times.items():
            shutil.rmtree(to, ignore_errors=True)
            own.append(timed(contender, folder / "data", rows, to))
            for row in rows:
                assert abs(soundfile.info(to / f"wavs/{row['id']}.wav").duration - row["duration_s"]) < 0.05, row
    again_s = statistics.median(timed(with_ttsray, folder / "data", rows, to)[0] for _ in range(runs))
    theirs, ours = (np.median(own, axis=0) for own in times.values())
    cells = [f"{wall_s:.1f} s ({cpu_s:.1f} s)" for wall_s, cpu_s in (theirs, ours)]
    return [f"{len(rows):,}", *cells, f"{theirs[0] / ours[0]:.1f}", f"{again_s:.1f} s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=120)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the corpora and their datasets here, for another run")
    args = parser.parse_args()
    print(f"{args.minutes:g} minutes of audio, {len(os.sched_getaffinity(0))} cores. Processor time is in brackets.\n")
    print("| Source | Clips | ffmpeg | ttsray | Times as fast | ttsray, nothing changed |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for title, write in CORPORA.items():
            folder = (args.keep or Path(temporary)).absolute() / f"{write.__name__}-{args.minutes:g}"
            rows = prepare(folder, write, args.minutes)
            print("|", " | ".join([title, *compare(folder, rows, args.runs)]), "|", flush=True)


if __name__ == "__main__":
    main()
