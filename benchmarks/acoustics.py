"""How many noisy and telephone clips the audit finds in real speech, and what else it calls them.

python -m benchmarks.acoustics SOURCE... [--rate 22050]

The sources are read as one corpus that is taken to be clean. A fifth of its clips is spoilt at a time, until each was.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np

from tests.report.corpus import by_telephone, encode, flags_of, read_clips, with_noise

FOLDS = 5
FLAGS = ("noisy", "low_bandwidth", "wrong_speaker")


def spoilt_flags(clean: list[dict], spoilt: list[dict], scratch: Path) -> list[set[str]]:
    found = []
    for fold in range(FOLDS):
        rows = list(clean)
        rows[fold::FOLDS] = spoilt[fold::FOLDS]
        found += flags_of(rows, Path(tempfile.mkdtemp(dir=scratch)))[fold::FOLDS]
    return found


def unmeasured(rows: list[dict]) -> list[dict]:
    return [{name: row[name] for name in row if not name.startswith("estimated_")} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--rate", type=int, default=22_050)
    args = parser.parse_args()
    clips, rng = read_clips(args.sources, args.rate), np.random.default_rng(0)
    faults = {"As they are": dict, "Through 8 kHz": by_telephone} | {
        f"{colour} noise at {snr_db} dB": functools.partial(with_noise, snr_db=snr_db, rng=rng, slope=slope)
        for colour, slope in (("White", 0), ("Pink", 1))
        for snr_db in (25, 15, 5)
    }
    print(f"{len(clips):,} clips.\n")
    print(f"| Clips | {' | '.join(FLAGS)} | wrong_speaker, with no estimates |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        clean = encode(clips, scratch)
        for title, spoil in faults.items():
            spoilt = encode([spoil(clip) for clip in clips], scratch)
            found = spoilt_flags(clean, spoilt, scratch)
            counts = [sum(flag in flags for flags in found) for flag in FLAGS]
            before = spoilt_flags(unmeasured(clean), unmeasured(spoilt), scratch)
            counts.append(sum("wrong_speaker" in flags for flags in before))
            print(f"| {title} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
