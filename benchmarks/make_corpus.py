"""Make synthetic speech with Piper: the demo corpus, or a long corpus for benchmarks.

Piper is under the GPL and is no dependency of ttsray, so give it an environment of its own:

    python -m venv piper-env && piper-env/bin/pip install piper-tts soundfile huggingface_hub
    piper-env/bin/python -m benchmarks.make_corpus ttsray/sample
    piper-env/bin/python -m benchmarks.make_corpus corpus30 --minutes 30
"""

import argparse
import random
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICES = {
    "lj": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
FAST_VOICES = ("lj", "john")
RATE = 22_050

DEMO_SENTENCES = (
    "Did you water the tomatoes?",
    "The ferry leaves at a quarter past six.",
    "Nobody could explain why the kitchen smelled of oranges.",
    "Please bring a jacket, because the evenings turn cold by the lake.",
    "What a strange machine! It hums, blinks, and prints nothing at all.",
    "My uncle repairs violins in a narrow workshop above the old fish market.",
    "Three young foxes crossed the railway bridge just before the first train arrived.",
    "When the storm had passed, we counted the broken tiles, swept the yard, and made a large pot of soup.",
)

# A long corpus takes its sentences from these, one choice after another.
SUBJECTS = (
    "the harbour pilot|a tired surveyor|our neighbour|the night porter|her youngest cousin|an old beekeeper|"
    "the committee|a visiting judge|the baker|two apprentices|the village doctor|a cheerful stranger|"
    "the museum guide|his former teacher|the orchestra|a careful engineer"
)
VERBS = (
    "measured|described|borrowed|examined|painted|discovered|questioned|carried|sketched|repaired|"
    "photographed|ignored|purchased|polished|remembered|weighed"
)
OBJECTS = (
    "the copper kettle|a bundle of letters|the eastern gate|several wooden crates|an unusual clock|the garden wall|"
    "a basket of plums|the missing ledger|a yellow bicycle|the chapel roof|eleven silver spoons|a map of the coast|"
    "the broken telescope|a heavy woollen coat"
)
ENDINGS = (
    "before sunrise|with great patience|on a rainy Thursday|behind the post office|without a word|"
    "during the long winter|for the second time|near the river|in the usual way|just after supper|"
    "at the edge of the forest|against all advice"
)
LINKS = "and|but|while|although|because|after|and so|whereas"
CHARS_PER_S = 15.5


def load_voice(name):
    model = hf_hub_download("rhasspy/piper-voices", f"{VOICES[name]}.onnx")
    return PiperVoice.load(model, hf_hub_download("rhasspy/piper-voices", f"{VOICES[name]}.onnx.json"))


def speak(voice, text):
    """Piper scales each sentence to full level; the result is brought down to that of a usual recording."""
    return 0.6 * np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])


def make_demo(out):
    lines = ["audio_file|text|speaker_name"]
    (out / "audio").mkdir(parents=True, exist_ok=True)
    for name in VOICES:
        voice = load_voice(name)
        for number, text in enumerate(DEMO_SENTENCES, 1):
            file = f"audio/{name}_{number}.flac"
            soundfile.write(out / file, speak(voice, text), RATE, "PCM_16", compression_level=1.0)
            lines.append(f"{file}|{text}|{name}")
    return lines


def make_sentence(rng, duration_s):
    """Phrases are added until the text is about as long as the duration asks."""
    phrases = []
    while len(" ".join(phrases)) < duration_s * CHARS_PER_S - 8 or len(phrases) % 5 in (0, 1):
        place = len(phrases) % 5
        if place == 4:
            phrases[-1] += ","
        phrases.append(rng.choice((SUBJECTS, VERBS, OBJECTS, ENDINGS, LINKS)[place].split("|")))
    text = " ".join(phrases)
    return f"{text[0].upper()}{text[1:]}."


def make_long(out, minutes, seed):
    """LJSpeech's layout, and lengths like its own: 1.1 to 10.1 s, 6.6 s on average."""
    rng = random.Random(seed)
    voices = {name: load_voice(name) for name in FAST_VOICES}
    (out / "wavs").mkdir(parents=True, exist_ok=True)
    lines, seen, total_s = [], set(), 0.0
    while total_s < minutes * 60:
        text = make_sentence(rng, rng.triangular(1.1, 10.1, 8.5))
        if text in seen:
            continue
        seen.add(text)
        name = FAST_VOICES[len(lines) % len(FAST_VOICES)]
        samples = speak(voices[name], text)
        clip_id = f"{name}-{len(lines):05d}"
        soundfile.write(out / "wavs" / f"{clip_id}.wav", samples, RATE, "PCM_16")
        lines.append(f"{clip_id}|{text}|{text}")
        total_s += len(samples) / RATE
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, help="make a corpus of this length, in place of the demo corpus")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    onnxruntime.set_seed(args.seed)
    lines = make_long(args.out, args.minutes, args.seed) if args.minutes else make_demo(args.out)
    (args.out / "metadata.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"Wrote {args.out / 'metadata.csv'}")


if __name__ == "__main__":
    main()
