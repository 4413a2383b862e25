"""Compare a dataset's stored Mimi codes with transformers', decode them, and have Whisper read them.

    ttsray prepare CORPUS --out OUT --recipe mimi --set speech.codebooks=32
    python -m benchmarks.mimi_round_trip OUT [--whisper openai/whisper-base]

The codes are read through SpeechDataset, as a trainer reads them, and decoded by transformers, not by ttsray.
Of more than 8 codebooks, the first 8 are also decoded alone.
"""

import argparse
import re

import numpy as np
import torch
import torchaudio
from rapidfuzz.distance import Levenshtein

from tests.answers import mimi
from ttsray.audio.decode import AudioRef, decode
from ttsray.audio.resample import resample
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.steps.recognition.whisper import Whisper
from ttsray.train import SpeechDataset


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out")
    parser.add_argument("--whisper", default="openai/whisper-base")
    parser.add_argument("--language", default="en")
    args = parser.parse_args()
    data, whisper = SpeechDataset(args.out), Whisper(model=args.whisper, language=args.language)
    items, settings = [data[index] for index in range(len(data))], data.info.settings_of("speech_codes")
    hear, codec = whisper.load(whisper.find_files(ModelFinder()), "cpu"), mimi.load(settings["model"])
    originals = [decode(AudioRef._make(item[name] for name in AUDIO_REF_COLUMNS)) for item in items]
    stored, codebooks = [item["speech_codes"].numpy() for item in items], settings["codebooks"]
    waves = (torchaudio.transforms.Resample(rate, 24_000)(torch.tensor(samples)) for samples, rate in originals)
    differs = np.hstack(stored) != np.hstack([mimi.encode(codec, wave.numpy(), codebooks) for wave in waves])
    print(f"{differs.sum():,} of {differs.size:,} codes differ from those of torchaudio and transformers")

    sounds = {"Originals": originals}
    for kept in sorted({min(8, codebooks), codebooks}):
        sounds[f"Decoded from {kept} codebooks"] = [(mimi.decode(codec, codes[:kept]), 24_000) for codes in stored]
    said = [_words(item["text"]) for item in items]
    total = sum(map(len, said))
    print(f"{len(items)} clips, {total} words, read by {args.whisper}\n\n| Audio | Word errors |\n|---|---:|")
    for name, clips in sounds.items():
        heard = hear({"audio": [resample(*clip, 16_000) for clip in clips]})["asr_text"]
        errors = sum(map(Levenshtein.distance, said, map(_words, heard)))
        print(f"| {name} | {errors / total:.1%} ({errors}) |", flush=True)


if __name__ == "__main__":
    main()
