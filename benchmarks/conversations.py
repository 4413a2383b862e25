"""How well real conversations become clips of one voice, against an RTTM file that says who speaks when.

ttsray transcribe FOLDER --out OUT --model openai/whisper-base
python -m benchmarks.conversations FOLDER OUT

FOLDER holds the recordings and one or more .rttm files. The manual's figures are for trn00 to trn09 of pyannote-audio's
tests/data, which are excerpts of the AMI Meeting Corpus (Carletta et al. 2005, CC BY 4.0) with its annotators' labels.
The recordings are dealt into two halves by name. Tune rules on the first only.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ttsray.steps.segmenters.pauses import stretches
from ttsray.store.dataset import open_dataset

Truth = dict[str, np.ndarray]  # by person: whether they speak in each hundredth of a second

_RATE = 100
_SECOND_VOICE_S = 0.5
_CLEAN_S = 2


def read_rttm(files: list[Path]) -> dict[str, Truth]:
    """By recording."""
    turns = defaultdict[str, list[tuple[str, int, int]]](list)
    for line in (line for file in files for line in file.read_text("utf-8").splitlines()):
        if line.startswith("SPEAKER"):
            _, recording, _, start_s, length_s, _, _, person, *_ = line.split()
            end_s = float(start_s) + float(length_s)
            turns[recording].append((person, round(float(start_s) * _RATE), round(end_s * _RATE)))
    truths = {}
    for recording, own in turns.items():
        length = max(end for *_, end in own)
        truths[recording] = {person: np.zeros(length, bool) for person, *_ in own}
        for person, start, end in own:
            truths[recording][person][start:end] = True
    return truths


def clean_speech(speaking: np.ndarray) -> np.ndarray:
    """Where one person speaks alone for long enough to make a clip. ``speaking`` is by person and time."""
    clean = np.zeros(speaking.shape[1], bool)
    for alone in speaking & (speaking.sum(0) == 1):
        for start, end in stretches(alone):
            clean[start:end] |= end - start >= _CLEAN_S * _RATE
    return clean


def score(truths: dict[str, Truth], clips: list[dict[str, Any]], say: Callable[[str], object]) -> dict[str, str]:
    """The table's rows. A clip belongs to whoever speaks most in it. ``say`` gets a line for each fault."""
    count, people = Counter[str](), defaultdict[str, set[str]](set)
    for recording, truth in truths.items():
        speaking = np.array(list(truth.values()))
        clean = clean_speech(speaking)
        count["clean"] += clean.sum()
        for clip in (clip for clip in clips if Path(clip["audio"]).stem == recording):
            span = slice(round(clip["start_s"] * _RATE), round(clip["end_s"] * _RATE))
            main = speaking[:, span].sum(1).argmax()
            others_s = np.delete(speaking[:, span], main, axis=0).any(0).sum() / _RATE
            count.update(clips=1, kept=clean[span].sum(), mixed=others_s >= _SECOND_VOICE_S)
            people[clip["speaker"]].add(list(truth)[main])
            if others_s >= _SECOND_VOICE_S:
                say(f"{recording} {clip['start_s']:.2f}-{clip['end_s']:.2f}: {others_s:.2f} s of others")
    shared = sum(len(own) > 1 for own in people.values())
    return {
        f"Kept clips with {_SECOND_VOICE_S} s of a second voice": f"{count['mixed']} of {count['clips']}",
        "Clean speech kept": f"{count['kept'] / max(count['clean'], 1):.0%} of {count['clean'] / _RATE:.0f} s",
        "Labels that hold two people": f"{shared} of {len(people)}",
        "People with a clip": str(len(set().union(*people.values()))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--faults", action="store_true", help="list each clip with a second voice")
    args = parser.parse_args()
    truths = read_rttm(sorted(args.folder.glob("*.rttm")))
    clips = open_dataset(args.dataset).read(["audio", "start_s", "end_s", "speaker"]).to_pylist()
    if unknown := {Path(clip["audio"]).stem for clip in clips} - truths.keys():
        raise SystemExit(f"No .rttm file in {args.folder} has the recording {min(unknown)}.")

    names = sorted(truths)
    halves = [score({name: truths[name] for name in names[half::2]}, clips, lambda _: None) for half in (0, 1)]
    whole = score(truths, clips, print if args.faults else lambda _: None)
    print("| Measure | First half | Second half | All |\n|---|---:|---:|---:|")
    for measure in whole:
        print(f"| {measure} |", " | ".join(each[measure] for each in [*halves, whole]), "|")


if __name__ == "__main__":
    main()
