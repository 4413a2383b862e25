"""Count the wrong transcripts that --check-transcripts finds, and the right ones that it flags, on real speech.

    python -m benchmarks.transcripts CORPORA

It needs Debian's asterisk-core-sounds-{en,es,fr,it,ru} and their -wav packages. Each clip is recognised once, and what
was heard is kept in --cache. Rules are tuned with --part tune. The other half of the clips is for scoring.
"""

import argparse
import json
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from benchmarks.speech_clips import Clip, corpus_clips, prompt_clips
from ttsray.core.model_files import ModelFinder
from ttsray.core.storage import cache_folder
from ttsray.steps.recognition.plausible import Plausible
from ttsray.steps.recognition.whisper import Whisper
from ttsray.text.wordmatch import judge

_KINDS = ("right", "swapped", "two lost", "two added", "one lost", "one added")
_TARGETED = _KINDS[1:4]
_PARTS = ("tune", "score")
_BATCH = 32

Heard = dict[Clip, dict[str, Any]]
Flags = Callable[[str, Clip], bool]


def half(corpora: Path, prompts: int | None, part: str) -> list[Clip]:
    """Every other clip of each group, in a fixed random order."""
    groups = defaultdict(list)
    for clip in sorted([*corpus_clips(corpora), *prompt_clips(prompts)], key=lambda clip: clip.draw("part")):
        groups[clip.group].append(clip)
    return [clip for name in sorted(groups) for clip in groups[name][_PARTS.index(part) :: 2]]


def recognise(step: Whisper, clips: Sequence[Clip], cache: Path) -> Heard:
    file = cache / (re.sub(r"\W", "-", f"{step.model} {step.padding} {step.version}") + ".json")
    known = json.loads(file.read_text()) if file.exists() else {}
    if missing := [clip for clip in clips if str(clip.path) not in known]:
        cache.mkdir(parents=True, exist_ok=True)
        run = step.load(step.find_files(ModelFinder()), "cpu")
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            waves = [clip.wave() for clip in batch]
            columns = run({"audio": waves, "language": [clip.language for clip in batch]})
            for at, clip in enumerate(batch):
                row = {name: values[at] for name, values in columns.items()}
                known[str(clip.path)] = row | {"duration_s": len(waves[at]) / step.inputs()[0].rate}
            file.write_text(json.dumps(known))
    return {clip: known[str(clip.path)] for clip in clips}


def _words(clip: Clip) -> list[str]:
    """In Mandarin, characters."""
    words = list(clip.text) if clip.language == "zh" else clip.text.split()
    return [word for word in words if any(map(str.isalnum, word))]


def cases(clips: Sequence[Clip]) -> Iterator[tuple[Clip, str, str]]:
    """Each clip with its own text, with the two others nearest to it in length, and with damage at each end."""
    for clip in clips:
        rng, words = random.Random(clip.draw("damage")), _words(clip)
        others = [other for other in clips if other.group == clip.group and plain_cer(other.text, clip.text)]
        yield clip, "right", clip.text
        for other in sorted(others, key=lambda other: abs(len(other.text) - len(clip.text)))[:2]:
            yield clip, "swapped", other.text
        for name, count in (("two", 2), ("one", 1)):
            if len(words) > count:
                yield clip, f"{name} lost", " ".join(words[count:])
                yield clip, f"{name} lost", " ".join(words[:-count])
            # As when a recording is cut in the wrong place: the end of one sentence, or the start of another.
            yield clip, f"{name} added", " ".join([*_words(rng.choice(others))[-count:], *words])
            yield clip, f"{name} added", " ".join([*words, *_words(rng.choice(others))[:count]])


def plain_cer(text: str, heard: str) -> float:
    """As a script would: lower case, no punctuation, no spaces."""
    text, heard = (re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", each).lower()) for each in (text, heard))
    return Levenshtein.distance(text, heard) / max(len(text), 1)


def tally(clips: Sequence[Clip], flags: Flags) -> dict[str, dict[str, list[bool]]]:
    counts: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for clip, kind, text in cases(clips):
        flagged = flags(text, clip)
        for group in (clip.group, "All"):
            counts[group][kind].append(flagged)
            counts[group]["wrong"] += [flagged] * (kind in _TARGETED)
    return counts


def _line(name: str, kinds: dict[str, list[bool]]) -> str:
    shares = [f"{sum(kinds[kind]) / len(kinds[kind]):.1%}" for kind in ("wrong", *_KINDS[1:])]
    right = kinds["right"]
    return f"| {name} | {sum(right)} of {len(right)} ({sum(right) / len(right):.1%}) | {' | '.join(shares)} |"


def _plain(heard: Heard, limit: float) -> Flags:
    return lambda text, clip: plain_cer(text, heard[clip]["asr_text"]) > limit


def _best_limit(clips: Sequence[Clip], heard: Heard) -> float:
    """With hindsight, on the clips that it is scored on."""

    def gain(limit: float) -> float:
        kinds = tally(clips, _plain(heard, limit))["All"]
        return sum(kinds["wrong"]) / len(kinds["wrong"]) - sum(kinds["right"]) / len(kinds["right"])

    return max((percent / 100 for percent in range(2, 50)), key=gain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path, help="laid out as benchmarks/speech_clips.py reads it")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--prompts", type=int, help="of each language (default: all)")
    parser.add_argument("--part", choices=_PARTS, default="score")
    parser.add_argument("--cache", type=Path, default=cache_folder() / "benchmarks")
    args = parser.parse_args()

    clips = half(args.corpora, args.prompts, args.part)
    thin = recognise(Whisper(model=args.model), clips, args.cache)
    full = recognise(Whisper(model=args.model, padding="full"), clips, args.cache)

    def ours(heard: Heard) -> Flags:
        return lambda text, clip: judge(text, heard[clip]["asr_text"], clip.language).fault is not None

    print(f"| | Right ones flagged | Wrong ones found | {' | '.join(map(str.capitalize, _KINDS[1:]))} |")
    print("|---" * (len(_KINDS) + 2) + "|")
    limit = _best_limit(clips, full)
    for name, flags in (("ttsray", ours(thin)), (f"Plain, CER over {limit:.0%}", _plain(full, limit))):
        counts = tally(clips, flags)
        print(_line(f"**{name}**", counts.pop("All")), *(_line(*group) for group in counts.items()), sep="\n")
    print(_line("ttsray, `padding=full`", tally(clips, ours(full))["All"]))
    print(_line("Plain, CER over 30%", tally(clips, _plain(full, 0.3))["All"]), end="\n\n")

    for name, heard in (("thin", thin), ("full", full)):
        cers = [judge(clip.text, heard[clip]["asr_text"], clip.language).cer for clip in clips]
        columns = {column: [heard[clip][column] for clip in clips] for column in Plausible().inputs()}
        verdicts = Plausible().load({}, "cpu")(columns)["asr_repetition"]
        rejected = sum(isinstance(verdict, Exception) for verdict in verdicts)
        print(f"padding={name}: mean CER {sum(cers) / len(cers):.2%}; {rejected} of {len(clips)} clips not plausible")


if __name__ == "__main__":
    main()
