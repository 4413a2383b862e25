"""How well the step ``words`` places words and spells numbers, and what it costs.

    python -m benchmarks.word_times CORPORA [--model small] [--parts starts,numbers,time] [--each 8]

CORPORA holds ``ljspeech``, ``libritts-filelist``, ``libritts-tree``, ``aishell3`` and ``casual``, which has the
Montreal Forced Aligner's ``acoustic_corpus.flac`` and its ``words.TextGrid``. It also needs Debian's
``asterisk-core-sounds-{en,es,fr,it,ru}``, each with its ``-wav``.
"""

import argparse
import gzip
import itertools
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.speech_clips import Clip, corpus_clips
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_CODE, SCRIPT
from ttsray.nets.shapes import RATE
from ttsray.steps.recognition import Whisper
from ttsray.steps.words import Words

LANGUAGES = ("en", "es", "fr", "it", "ru")
CASUAL_CUTS_S = (0.8, 7.8, 18.0, 25.5)  # in its pauses, into clips as transcribe makes them
TOLERANCE_S = 0.1005


class Bench:
    def __init__(self, corpora: Path, model: str, each: int, seed: int) -> None:
        self.corpora, self.model, self.each, self.random = corpora, model, each, np.random.default_rng(seed)
        step = Words(model=model)
        self.words = step.load(step.find_files(ModelFinder()), "cpu")

    def align(self, wave: np.ndarray, text: str, language: str) -> dict:
        columns = self.words({"audio": [wave], "text": [text], LANGUAGE_CODE: [language], SCRIPT: [None]})
        return {name: values[0] for name, values in columns.items()}

    def sample(self, items: list, count: int) -> list:
        return [items[place] for place in self.random.permutation(len(items))[:count]]

    def casual(self) -> Iterator[tuple[np.ndarray, list[tuple[float, float, str]]]]:
        wave = Clip("", "en", self.corpora / "casual/acoustic_corpus.flac", "").wave()
        tier = (self.corpora / "casual/words.TextGrid").read_text().split('"phones"')[0]
        intervals = re.findall(r'([\d.]+)\n([\d.]+)\n"([a-z\']+)"', tier)
        words = [(float(start), float(end), word) for start, end, word in intervals]
        for first, last in itertools.pairwise(CASUAL_CUTS_S):
            own = [(start - first, end - first, word) for start, end, word in words if first <= start < last]
            yield wave[round(first * RATE) : round(last * RATE)], own


def prompts(language: str) -> dict[str, Clip]:
    listing = Path(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz")
    lines = re.findall(r"(?m)^([\w/-]+): *(.*\S)", gzip.decompress(listing.read_bytes()).decode())
    clips = {
        name: Clip("", language, Path(f"/usr/share/asterisk/sounds/{language}/{name}.wav"), text)
        for name, text in lines
    }
    return {name: clip for name, clip in clips.items() if clip.path.exists()}


def joined(clips: list[Clip], gaps_s: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The prompts without their own silence, and where each starts."""
    waves = [np.zeros(RATE // 5, np.float32)]
    for clip, gap_s in zip(clips, [*gaps_s, 0.2], strict=True):
        wave = clip.wave()
        loud = np.flatnonzero(np.abs(wave) > 0.03 * np.abs(wave).max())
        waves += [wave[loud[0] : loud[-1]], np.zeros(round(gap_s * RATE), np.float32)]
    return np.concatenate(waves), np.cumsum([len(wave) for wave in waves])[:-1:2] / RATE


def report(name: str, results: list[bool]) -> None:
    print(f"{name}: {sum(results)} of {len(results)} ({np.mean(results):.1%})", flush=True)


def starts(bench: Bench) -> None:
    near = []
    for wave, words in bench.casual():
        found = bench.align(wave, " ".join(word for *_, word in words), "en")["word_starts_s"]
        near += list(abs(found - [start for start, *_ in words]) <= TOLERANCE_S)
    report("Starts within 0.1 s, unscripted English", near)

    near = []
    for language in LANGUAGES[1:] * 2:
        single = [
            clip for name, clip in prompts(language).items() if name.startswith("digits/") and clip.text.isalpha()
        ]
        clips = bench.sample(single, 10)
        wave, known = joined(clips, list(bench.random.choice([0, 0, 0, 0.25], len(clips) - 1)))
        found = bench.align(wave, " ".join(clip.text for clip in clips), language)["word_starts_s"]
        near += list(abs(found - known) <= TOLERANCE_S)
    report("Starts within 0.1 s, joined words in es, fr, it and ru", near)


def numbers(bench: Bench) -> None:
    def says(wave: np.ndarray, written: str, said: str, language: str) -> bool:
        spoken = bench.align(wave, written, language)["spoken_text"]
        if not (is_right := re.findall(r"\w+", spoken.lower()) == re.findall(r"\w+", said.lower())):
            print(f"  {written!r} is {said!r}, not {spoken!r}")
        return is_right

    lines = [line.split("|") for line in (bench.corpora / "ljspeech/metadata.csv").read_text().splitlines()]
    clips = [(Clip("", "en", bench.corpora / f"ljspeech/wavs/{name}.wav", text), said) for name, text, said in lines]
    report("Numbers, LJSpeech", [says(c.wave(), c.text, said, "en") for c, said in clips if c.text != said])

    right = []
    for language in LANGUAGES:  # a key's name is what the prompt for that digit says
        own = prompts(language)
        keys = [clip for clip in own.values() if re.fullmatch(r"[^\d(\[]{6,50} \d\b[^\d(\[]{0,50}", clip.text)]
        for clip in bench.sample(keys, bench.each):
            said = re.sub(r"\d", lambda digit, own=own: own[f"digits/{digit[0]}"].text, clip.text)
            right.append(says(clip.wave(), clip.text, said, language))
    report("Numbers, Asterisk's prompts that name a key", right)

    right, own = [], prompts("en")
    for written, names in bench.sample(list(rival_readings(bench.random)), 5 * bench.each):
        clips = [own[f"digits/{name}"] for name in names]
        said = " ".join(clip.text for clip in clips)
        right.append(says(joined(clips, [0.02] * (len(clips) - 1))[0], written, said, "en"))
    report("Numbers, joined from Asterisk's English words in rival readings", right)


def rival_readings(random: np.random.Generator) -> Iterator[tuple[str, list]]:
    """What is written, and the prompts that say it."""
    for _ in range(10):
        hundreds, tens, ones = (int(digit) for digit in random.integers(2, 10, 3))
        year, rest = f"1{hundreds}{tens}{ones}", [10 * tens, ones]
        yield year, [10 + hundreds, *rest]
        yield year, [1, "thousand", hundreds, "hundred", *rest]
        yield year, list(year)
        yield f"{hundreds}0{ones}", [hundreds, "oh", ones]
        yield f"{hundreds}0{ones}", [hundreds, "hundred", ones]
        yield f"${tens}{ones}", [*rest, "dollars"]
        yield f"May {10 + ones}", ["mon-4", f"h-{10 + ones}"]
        yield f"May {10 + ones}", ["mon-4", 10 + ones]


def added_time(bench: Bench) -> None:
    """Against recognition alone, which is most of transcribe's time."""
    step = Whisper(model=bench.model)
    recognise = step.load(step.find_files(ModelFinder()), "cpu")
    lj = [clip.wave() for clip in corpus_clips(bench.corpora) if "ljspeech" in clip.path.parts]
    waves = [np.concatenate(pair) for pair in zip(lj[::2], lj[1::2], strict=True)]
    batch = {"audio": waves, LANGUAGE_CODE: ["en"] * len(waves), SCRIPT: [None] * len(waves)}
    began_s = time.process_time()
    batch["text"] = recognise(batch)["asr_text"]
    recognised_s = time.process_time()
    bench.words(batch)
    asr_s, words_s = recognised_s - began_s, time.process_time() - recognised_s
    audio_s = sum(map(len, waves)) / RATE
    print(f"For {audio_s:.0f} s: {asr_s:.1f} CPU s to recognise, {words_s:.1f} to align (+{words_s / asr_s:.0%})")


def run(description: str, parts: dict[str, Callable[[Bench], None]]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--model", default="small")
    parser.add_argument("--parts", default=",".join(parts))
    parser.add_argument("--each", type=int, default=8, help="The size of a sample, for each language or kind.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    bench = Bench(arguments.corpora, arguments.model, arguments.each, arguments.seed)
    for part in arguments.parts.split(","):
        parts[part](bench)


if __name__ == "__main__":
    run(__doc__, {"starts": starts, "numbers": numbers, "time": added_time})
