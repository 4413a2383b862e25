"""The speed of recognition. Run it on an idle machine. Contenders take turns, and the figures are medians.

python -m benchmarks.recognition alone CORPORA [--clips 32]       beside faster-whisper, on one core, after loading
python -m benchmarks.recognition process CORPORA [--minutes 60]   ttsray transcribe beside Silero and faster-whisper

With --release CHECKOUT, process races that checkout of another release in their place.
CORPORA is laid out as benchmarks/speech_clips.py reads it. First: pip install faster-whisper.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.contenders import CORES
from benchmarks.speech_clips import Clip, corpus_clips
from ttsray.nets.shapes import RATE
from ttsray.run.allocator import keep_freed_memory
from ttsray.steps.recognition.whisper import CPU_MODEL
from ttsray.text.wordmatch import judge

Recogniser = Callable[[list[np.ndarray]], list[str]]
Loaders = dict[str, Callable[[], Recogniser]]

_GAP_S = 0.6
_TRIAL_CLIPS = 4
_loaded: dict[str, Recogniser] = {}  # in a contender's own process


def _ttsray(model: str, padding: Any) -> Recogniser:
    from ttsray.core.model_files import ModelFinder
    from ttsray.steps.recognition import Whisper

    step = Whisper(model=model, language="en", padding=padding)
    run = step.load(step.find_files(ModelFinder()), "cpu")
    return lambda waves: list(run({"audio": waves})["asr_text"])


def _faster_whisper(folder: Path, precision: str, **variables: str) -> Recogniser:
    """As little work as it allows: greedy, no timestamps, no second tries, and clips of one length together."""
    os.environ.update(variables)
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    pipeline = BatchedInferencePipeline(WhisperModel(str(folder), "cpu", compute_type=precision, cpu_threads=1))

    def recognise(waves: list[np.ndarray]) -> list[str]:
        order = np.argsort([len(wave) for wave in waves])
        edges_s = np.cumsum([0, *(len(waves[at]) for at in order)]) / RATE
        segments, _ = pipeline.transcribe(
            np.concatenate([waves[at] for at in order]),
            clip_timestamps=[{"start": start, "end": end} for start, end in itertools.pairwise(edges_s)],
            **{"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True, "batch_size": 16},
        )
        return [text for _, text in sorted(zip(order, (segment.text for segment in segments), strict=True))]

    return recognise


def _convert(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model, copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(str(folder))


def _turn(name: str, load: Callable[[], Recogniser], waves: list[np.ndarray]) -> tuple[float, float, list[str]]:
    if name not in _loaded:
        keep_freed_memory()  # as an actor does, so every contender gets it
        _loaded[name] = load()
        _loaded[name](waves[:1])
    clock, processor = time.perf_counter(), time.process_time()
    texts = _loaded[name](waves)
    return time.perf_counter() - clock, time.process_time() - processor, texts


def _own_process(count: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def _faster_whispers(model: str, scratch: Path) -> Loaders:
    with _own_process() as process:
        process.submit(_convert, model, scratch / "converted").result()
    load = partial(partial, _faster_whisper, scratch / "converted")
    return {
        "faster-whisper, float32": load("float32"),
        "faster-whisper, float32, MKL": load("float32", CT2_USE_MKL="1"),
        "faster-whisper, int8": load("int8"),
        "faster-whisper, int8, MKL": load("int8", CT2_USE_MKL="1"),
    }


def alone(clips: list[Clip], model: str, rounds: int, scratch: Path) -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    waves, theirs = [clip.wave() for clip in clips], _faster_whispers(model, scratch)
    contenders = {
        "ttsray": partial(_ttsray, model, "thin"),
        "ttsray, `padding=full`": partial(_ttsray, model, "full"),
        **theirs,
    }
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(_own_process()) for name in contenders}
        turns = [
            {name: processes[name].submit(_turn, name, load, waves).result() for name, load in contenders.items()}
            for _ in range(rounds)
        ]
    audio_s = sum(map(len, waves)) / RATE
    wall_s, cpu_s = (
        {name: statistics.median(turn[name][at] for turn in turns) for name in contenders} for at in (0, 1)
    )
    best_s = min(wall_s[name] for name in theirs)
    print(f"{model}, {len(clips)} clips, {audio_s:.0f} s, one thread, {rounds} rounds.\n")
    print("| | Seconds | Processor seconds | Times real time | Beside the best of theirs | CER |\n" + "|---" * 6 + "|")
    for name, seconds in wall_s.items():
        heard = zip(clips, turns[0][name][2], strict=True)
        cer = statistics.mean(judge(clip.text, text, clip.language).cer for clip, text in heard)
        speed = f"{audio_s / seconds:.1f} | {best_s / seconds:.2f}"
        print(f"| {name} | {seconds:.1f} | {cpu_s[name]:.1f} | {speed} | {cer:.1%} |")


def _write_audiobook(clips: list[Clip], minutes: float, path: Path) -> None:
    """The clips again and again, under fresh faint noise, or ttsray would know them and skip the model."""
    rng = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for wave in itertools.cycle([np.pad(clip.wave(), (0, int(_GAP_S * RATE))) for clip in clips]):
            if file.frames >= minutes * 60 * RATE:
                return
            file.write(wave + rng.normal(0, 3e-4, len(wave)))


def _stock_clips(path: Path) -> list[np.ndarray]:
    """Stock Silero, as faster-whisper ships it, with neighbours joined up to 20 s."""
    from faster_whisper.vad import get_speech_timestamps

    sound, spans = soundfile.read(path, dtype="float32")[0], []
    options = {"max_speech_duration_s": 20, "min_silence_duration_ms": 100, "speech_pad_ms": 30}  # Silero's own
    for found in get_speech_timestamps(sound, **options):
        if spans and found["start"] - spans[-1].stop < 0.5 * RATE and found["end"] - spans[-1].start <= 20 * RATE:
            found["start"] = spans.pop().start
        spans.append(slice(found["start"], found["end"]))
    return [sound[span] for span in spans if span.stop - span.start >= 2 * RATE]


def _recognise(load: Callable[[], Recogniser], waves: list[np.ndarray]) -> list[str]:
    keep_freed_memory()
    return load()(waves)


def _plain(path: Path, load: Callable[[], Recogniser]) -> float:
    """A process for each core recognises a share of the clips. Returns the seconds kept."""
    clips = _stock_clips(path)
    with _own_process(CORES) as processes:
        list(processes.map(partial(_recognise, load), [clips[first::CORES] for first in range(CORES)]))
    return sum(map(len, clips)) / RATE


def _fastest(contenders: Loaders, waves: list[np.ndarray]) -> str:
    seconds = {}
    for name, load in contenders.items():
        with _own_process() as own:
            seconds[name] = own.submit(_turn, name, load, waves).result()[1]
        print(f"{name}: {seconds[name]:.1f} s on a trial", file=sys.stderr)
    return min(seconds, key=seconds.get)


def process(clips: list[Clip], model: str, rounds: int, scratch: Path, minutes: float, release: Path | None) -> None:
    from ttsray.store.dataset import open_dataset

    os.environ.pop("OMP_NUM_THREADS", None)
    book, out = scratch / "book.flac", scratch / "out"
    _write_audiobook([clip for clip in clips if "ljspeech" in clip.path.parts], minutes, book)

    def ours(*options: str, checkout: Path = Path(__file__).parents[1]) -> float:
        command = [sys.executable, "-c", "from ttsray.cli.app import main; main()", "transcribe", book, "--out", out]
        command += ["--model", model, "--language", "en", "--device", "cpu", *options]
        environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
        subprocess.run(command, check=True, stdout=sys.stderr, cwd=checkout, env=environment)
        return sum(open_dataset(out).read(["duration_s"])["duration_s"].to_pylist())

    contenders = {"`ttsray transcribe`": ours}
    if release:
        contenders["The same with no word times"] = partial(ours, "--set", "words=null")
        contenders["That release"] = partial(ours, checkout=release)
    else:
        theirs = _faster_whispers(model, scratch)
        best = _fastest(theirs, [clip.wave() for clip in clips[:_TRIAL_CLIPS]])
        contenders[f"Silero, then {best}"] = partial(_plain, book, theirs[best])
    times, kept_s = {name: [] for name in contenders}, {}
    for _, (name, run) in itertools.product(range(rounds), contenders.items()):
        shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        kept_s[name] = run()
        times[name].append(time.perf_counter() - start)
    *_, beside_s = medians = [statistics.median(each) for each in times.values()]
    print(f"{model}, one recording of {soundfile.info(book).duration / 60:.1f} minutes, {rounds} rounds.\n")
    print("| | Seconds | Minutes kept | Speed |\n|---|---|---|---|")
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"| {name} | {seconds:.0f} | {kept_s[name] / 60:.1f} | {beside_s / seconds:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("alone", "process"))
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--clips", type=int, default=32)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    clips = [clip for clip in corpus_clips(args.corpora) if clip.language == "en"]
    with tempfile.TemporaryDirectory(prefix="ttsray-recognition-") as scratch:
        if args.measure == "alone":
            alone(clips[: args.clips], args.model, args.rounds, Path(scratch))
        else:
            process(clips, args.model, args.rounds, Path(scratch), args.minutes, args.release)


if __name__ == "__main__":
    main()
