"""ttsray beside what people run today, on this machine's cores. Run it on an idle machine.

python -m benchmarks.speed CORPUS [--only chatterbox,feed] [--rounds 3] [--clips 270] [--release CHECKOUT]

CORPUS is a folder in LJSpeech's layout; benchmarks/make_corpus.py makes one. Contenders take turns within each round,
and the figures are medians. The feed rate needs 6 GB of scratch space, and as much memory to cache it.
"""

import argparse
import functools
import itertools
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.contenders import CORES, WAV2VEC2, race, rows_of
from tests import free_steps

Row = tuple[str, str, str, float]
MEASURES = ("chatterbox", "tokens", "feed", "startup", "units", "mimi", "rvc", "memory")
_FEW_CLIPS = 20
_PRODUCTS = {
    "torch's default library": lambda: race("matrix_product", library="default"),
    "oneDNN": lambda: race("matrix_product", library="onednn"),
}


class Bench:
    def __init__(self, corpus: Path, scratch: Path, rounds: int, release: Path | None = None) -> None:
        self.corpus, self.scratch, self.rounds, self.checkout = corpus, scratch, rounds, release
        self.out = scratch / "out"

    @functools.cached_property
    def models(self) -> Path:
        from tests.answers.standins import write_standins

        return write_standins(self.scratch / "models")

    def take_turns(self, *contenders: Callable[[], dict]) -> list[dict]:
        results: list[list[dict]] = [[] for _ in contenders]
        for _ in range(self.rounds):
            for runs, contender in zip(results, contenders, strict=True):
                shutil.rmtree(self.out, ignore_errors=True)
                runs.append(contender())
        return [{key: statistics.median(run[key] for run in runs) for key in runs[0]} for runs in results]

    def ours(self, recipe: str, source: Path | None = None, **options) -> Callable[[], dict]:
        options |= {"models": self.models} if recipe == "chatterbox" and "models" not in options else {}
        return lambda: race("prepare", source=source or self.corpus, out=self.out, recipe=recipe, **options)

    def enlarged(self, clips: int, parent: Path) -> Path:
        """A corpus of this many files, no two alike: each copy has its own level and start."""
        folder, rows = parent / f"corpus-{clips}", rows_of(str(self.corpus))
        (folder / "wavs").mkdir(parents=True)
        sounds, lines = [soundfile.read(path, dtype="float32") for path, _ in rows[:clips]], []
        for number in range(clips):
            copy, (samples, rate) = number // len(rows), sounds[number % len(rows)]
            soundfile.write(folder / "wavs" / f"{number}.wav", samples[copy:] * 0.995**copy, rate)
            lines.append(f"{number}|{rows[number % len(rows)][1]}\n")
        (folder / "metadata.csv").write_text("".join(lines), "utf-8")
        return folder

    def chatterbox(self) -> Iterator[Row]:
        from benchmarks.flops import chatterbox_flops
        from tests.answers.upstream import read_audio

        ours, loop, *products = self.take_turns(
            self.ours("chatterbox", pt="clips"),
            lambda: race("chatterbox_loop", corpus=self.corpus, models=self.models, out=self.out),
            *_PRODUCTS.values(),
        )
        yield _speeds("`chatterbox`, steady state", ours, loop, "the per-file loop")
        ratio = loop["process_s"] / ours["process_s"]
        yield "`chatterbox`, whole process", f"{ours['process_s']:.1f} s", f"the same: {loop['process_s']:.1f} s", ratio
        flops = chatterbox_flops(read_audio(path).numpy() for path, _ in rows_of(str(self.corpus)))
        yield from _arithmetic("Model arithmetic", flops, ours, products)

    def tokens(self) -> Iterator[Row]:
        theirs = functools.partial(race, "s3tokenizer_batches", corpus=self.corpus, models=self.models)
        choices = itertools.product({1, CORES}, (1, 4, 16))
        processes, batch = max(choices, key=lambda c: theirs(processes=c[0], batch=c[1], clips=32)["speed"])
        # The recipe always makes a prompt. One of a single token leaves the clips' own tokens as the work.
        ours = self.ours("chatterbox", settings=["speaker=null", "text=null", "speech.prompt_s=0.04"])
        results = self.take_turns(ours, lambda: theirs(processes=processes, batch=batch))
        yield _speeds("Speech tokens alone", *results, f"`s3tokenizer`, {processes} processes, batches of {batch}")

    def feed(self) -> Iterator[Row]:
        """The corpus lies in the page cache. A disk would slow the bare loops most, and flatter the pipeline."""
        with tempfile.TemporaryDirectory() as folder:
            corpus = self.enlarged(20_000, Path(folder))
            os.sync()  # or writing it out would take the first contender's cores
            on_cpu, on_gpu, *loops, measuring = self.take_turns(
                self.ours("chatterbox", corpus, settings=free_steps.SETTINGS),
                self.ours("chatterbox", corpus, settings=free_steps.SETTINGS, logical_gpu=True, actors=1),
                lambda: race("decode_loop", corpus=corpus, library="torchaudio"),
                lambda: race("decode_loop", corpus=corpus, library="ttsray"),
                lambda: race("decode_loop", corpus=corpus, library="ttsray", keep_memory=True),
                lambda: race("measuring", corpus=corpus),
            )
        for pool, ours in (("CPU actors", on_cpu), ("one actor on a logical GPU", on_gpu)):
            yield _speeds(f"Feed rate, {pool}", ours, loops[0], "a bare loop, soundfile and torchaudio")
            yield _speeds(f"Feed rate, {pool}", ours, loops[1], "a bare loop with ttsray's resampler")
            yield _speeds(f"Feed rate, {pool}", ours, loops[2], "that loop with ttsray's allocator setting too")
        ours, bare = ({"speed": on_cpu["audio_s"] / run["process_s"]} for run in (on_cpu, loops[0]))
        yield _speeds("Feed rate, CPU actors, whole process", ours, bare, "the loop with torchaudio")
        cost_ms, all_ms = 3.6e6 / measuring["speed"], 3.6e6 * CORES / on_gpu["speed"]
        yield (
            "The audit's measures, per hour of audio",
            f"{cost_ms:.0f} ms",
            f"the feed: {all_ms:,.0f} ms",
            cost_ms / all_ms,
        )

    def release(self) -> Iterator[Row]:
        """A small run, of which starting is a large part, beside the checkout of another release."""
        corpus = self.enlarged(_FEW_CLIPS, self.scratch / "few")
        runs = self.take_turns(*(self.ours("chatterbox", corpus, checkout=own) for own in (None, self.checkout)))
        ours, theirs = (run["process_s"] for run in runs)
        measure = f"{_FEW_CLIPS} clips with `chatterbox`, whole process"
        yield measure, f"{ours:.1f} s", f"that release: {theirs:.1f} s", ours / theirs

    def startup(self) -> Iterator[Row]:
        first = self.ours("chatterbox", stop_at_first_commit=True)
        ours, bare = (run["first_s"] for run in self.take_turns(first, lambda: race("bare_ray", actor=True)))
        yield "Time to the first commit", f"{ours:.1f} s", f"a bare Ray Data job with torch: {bare:.1f} s", ours / bare

    def units(self) -> Iterator[Row]:
        results = self.take_turns(self.ours("units"), lambda: race("units_loop", corpus=self.corpus, out=self.out))
        yield _speeds("`units`, steady state", *results, "a plain loop")

    def mimi(self) -> Iterator[Row]:
        from benchmarks.flops import mimi_flops
        from ttsray.nets.shapes import MIMI_RATE

        loop = functools.partial(race, "mimi_loop", corpus=self.corpus, out=self.out)
        yield _speeds("`mimi`, steady state", *self.take_turns(self.ours("mimi"), loop), "a per-file transformers loop")
        ours = self.ours("mimi", settings=["speaker=null", "text=null"])
        ours, alone, *products = self.take_turns(ours, lambda: loop(codes_alone=True), *_PRODUCTS.values())
        yield _speeds("Mimi's codes alone", ours, alone, "the same loop")
        durations_s = [soundfile.info(path).duration for path, _ in rows_of(str(self.corpus))]
        flops = sum(mimi_flops(round(seconds * MIMI_RATE)) for seconds in durations_s)
        yield from _arithmetic("Mimi's arithmetic", flops, ours, products)

    def rvc(self) -> Iterator[Row]:
        folder, rows = self.scratch / "recordings", rows_of(str(self.corpus))
        folder.mkdir()
        for number in range(6):
            sounds = [soundfile.read(path, dtype="float32") for path, _ in rows[number::6]]
            joined = np.concatenate([np.pad(samples, (0, rate // 2)) for samples, rate in sounds])
            soundfile.write(folder / f"{number}.wav", joined, sounds[0][1])
        ours = self.ours("rvc", folder, settings=[f"speech.model={WAV2VEC2}"])
        results = self.take_turns(ours, lambda: race("rvc_loop", recordings=folder, out=self.out))
        yield _speeds("`rvc`, steady state", *results, "a plain loop")

    def memory(self) -> Iterator[Row]:
        """With a speech tokenizer a hundredth of the size. Weights do not grow with the corpus, and hide what does."""
        from tests.answers.standins import write_standins

        small = write_standins(self.scratch / "small-models", width=128, depth=2)
        corpora = (self.corpus, self.enlarged(10 * len(rows_of(str(self.corpus))), self.scratch))
        runs = self.take_turns(*(self.ours("chatterbox", c, models=small, watch_memory=True) for c in corpora))
        once, tenfold = (run["peak_bytes"] / 1e9 for run in runs)
        yield "Peak memory at ten times the corpus", f"{tenfold:.2f} GB", f"the corpus: {once:.2f} GB", tenfold / once


def _arithmetic(measure: str, flops: int, ours: dict, products: list[dict]) -> Iterator[Row]:
    """``flops`` are those of the whole corpus."""
    rate = flops / ours["audio_s"] * ours["speed"]
    for product, library in zip(products, _PRODUCTS, strict=True):
        beside = f"a matrix product in {library}: {product['speed'] / 1e9:.0f}"
        yield measure, f"{rate / 1e9:.0f} GFLOP/s", beside, rate / product["speed"]


def _speeds(measure: str, ours: dict, theirs: dict, name: str) -> Row:
    return measure, f"{ours['speed']:,.1f}x", f"{name}: {theirs['speed']:,.1f}x", ours["speed"] / theirs["speed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", default=",".join(MEASURES), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clips", type=int, help="repeat the corpus, at other levels, up to this many")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="also race this checkout of another release")
    args = parser.parse_args()
    print(f"On {CORES} cores; x means times real time.\n\n| Measure | ttsray | Beside | Ratio |\n|---|---:|---|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.corpus.absolute(), Path(scratch), args.rounds, args.release and args.release.absolute())
        bench.corpus = bench.enlarged(args.clips, Path(scratch)) if args.clips else bench.corpus
        for name in [*args.only.split(","), *(["release"] if args.release else [])]:
            for measure, ours, beside, ratio in getattr(bench, name)():
                print(f"| {measure} | {ours} | {beside} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
