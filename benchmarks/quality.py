"""How many clips of real speech get the flag `background`, as they are and over real music.

python -m benchmarks.quality SPEECH... --music FOLDER [--under-db 15 20]

SPEECH are folders of clean speech. A recording of over 20 s is cut into clips of 14 s. Clips and tracks of music go to
two halves in turn, so that a limit can be chosen on the first half and tried on the second.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from ttsray.audio.decode import AudioRef, decode
from ttsray.audio.resample import resample
from ttsray.core.model_files import ModelFinder
from ttsray.steps.quality import Dnsmos
from ttsray.store.audit.checks import MIN_BACKGROUND_QUALITY

RATE = 16_000
LONGEST, PIECE, FADE = 20 * RATE, 14 * RATE, 10 * RATE


def read_folder(folder: Path) -> list[np.ndarray]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".wav", ".flac", ".mp3", ".ogg"))
    return [resample(*decode(AudioRef(str(path))), RATE) for path in files]


def as_clips(wave: np.ndarray) -> list[np.ndarray]:
    if len(wave) <= LONGEST:
        return [wave]
    return [wave[start : start + PIECE] for start in range(0, len(wave) - PIECE, PIECE)]


def over_music(speech: np.ndarray, track: np.ndarray, under_db: float, rng: np.random.Generator) -> np.ndarray:
    """Levels are the RMS over the clip. The track's fades are left out."""
    start = rng.integers(FADE, len(track) - FADE - len(speech))
    music = track[start : start + len(speech)]
    return speech + music * speech.std() / music.std() * 10 ** (-under_db / 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", nargs="+", type=Path)
    parser.add_argument("--music", required=True, type=Path)
    parser.add_argument("--under-db", nargs="+", type=float, default=[15, 20])
    args = parser.parse_args()
    clips = [clip for folder in args.speech for wave in read_folder(folder) for clip in as_clips(wave)]
    tracks, rng = read_folder(args.music), np.random.default_rng(0)
    run = Dnsmos().load(Dnsmos().find_files(ModelFinder()), "cpu")

    print("| Half | Music | Flagged | background_quality: lowest and highest four | Median quality |")
    print("|---|---|---:|---|---:|")
    spent_s = 0.0
    for half in (0, 1):
        speech, music = clips[half::2], tracks[half::2]
        cases = {"None": speech}
        for under_db in args.under_db:
            mixed = [over_music(clip, music[n % len(music)], under_db, rng) for n, clip in enumerate(speech)]
            cases[f"{under_db:g} dB under"] = mixed
        for title, waves in cases.items():
            began = time.process_time()
            scores = run({"audio": waves})
            spent_s += time.process_time() - began
            background = np.sort(scores["background_quality"])
            flagged = f"{np.sum(background < MIN_BACKGROUND_QUALITY)} of {len(waves)}"
            ends = f"{background[:4].round(2)}, {background[-4:].round(2)}"
            print(f"| {half + 1} | {title} | {flagged} | {ends} | {np.median(scores['quality']):.2f} |", flush=True)

    clip_s, cost_s = np.mean([len(clip) for clip in clips]) / RATE, spent_s / len(clips) / (1 + len(args.under_db))
    print(f"\n{cost_s:.2f} CPU s a clip: {3600 / clip_s * cost_s:.0f} for an hour of these clips of {clip_s:.1f} s.")


if __name__ == "__main__":
    main()
