"""How often a short clip gets a wrong language: by Whisper's guess at it alone, and by ttsray's rules.

    python -m benchmarks.languages CORPORA

It needs what benchmarks.transcripts needs, and --part chooses between the same halves. Each clip is cut to its first
2 to 5 s. The clips of a language stand for one recording, and that with the English ones for a mixed recording.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.speech_clips import Clip
from benchmarks.transcripts import half
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_GUESSES
from ttsray.nets.shapes import RATE
from ttsray.steps.recognition.guesses import LanguageGuesses
from ttsray.steps.recognition.spoken import GuessedClip, read_guesses, settle

_LENGTHS_S = (2, 2, 3, 5)


def guess(model: str, clips: list[Clip]) -> dict[Clip, GuessedClip]:
    step = LanguageGuesses(model=model)
    waves = [clip.wave()[: RATE * _LENGTHS_S[clip.draw("length") % len(_LENGTHS_S)]] for clip in clips]
    guesses = step.load(step.find_files(ModelFinder()), "cpu")({"audio": waves})[LANGUAGE_GUESSES]
    rows = zip(clips, waves, guesses, strict=True)
    return {clip: GuessedClip(len(wave) / RATE, read_guesses(own)) for clip, wave, own in rows}


def outcomes(guessed: dict[Clip, GuessedClip], *, with_english: bool, given: str | None = None) -> Counter[str]:
    """Of the clips that are not English."""
    counts: Counter[str] = Counter()
    for language in sorted({clip.language for clip in guessed} - {"en"}):
        clips = [clip for clip in guessed if clip.language == language or (with_english and clip.language == "en")]
        for clip, (code, fault) in zip(clips, settle([guessed[clip] for clip in clips], given, language), strict=True):
            if clip.language == language:
                counts["rejected" if fault else "right" if code == language else "wrong"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--prompts", type=int, default=64, help="Of each language, in both halves together.")
    parser.add_argument("--part", choices=("tune", "score"), default="score")
    args = parser.parse_args()
    guessed = guess(args.model, half(args.corpora, args.prompts, args.part))
    foreign = [clip for clip in guessed if clip.language != "en"]
    results = {
        "Each clip's own guess": Counter("right" if guessed[c].likeliest == c.language else "wrong" for c in foreign),
        "In a recording of its language": outcomes(guessed, with_english=False),
        "In an English recording": outcomes(guessed, with_english=True),
        "In an English recording, with `--language en`": outcomes(guessed, with_english=True, given="en"),
    }
    print("| | Its own language | Rejected | A wrong language |\n|---|---:|---:|---:|")
    for name, counts in results.items():
        print(f"| {name} | {counts['right']} | {counts['rejected']} | {counts['wrong']} |")


if __name__ == "__main__":
    main()
