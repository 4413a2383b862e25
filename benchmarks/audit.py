"""How many planted faults the audit finds in real speech, and how many clean clips it blames.

python -m benchmarks.audit SOURCE... [--seeds 30]

The sources are read as one corpus, of whole files with transcripts and speakers, that is taken to be clean.
"""

import argparse
import tempfile
from pathlib import Path

from tests.report.corpus import read_clips, trials

FAULTS = ("speaking_rate", "wrong_speaker", "duplicate_audio", "clipping")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--seeds", type=int, default=30)
    args = parser.parse_args()
    clips = read_clips(args.sources)
    with tempfile.TemporaryDirectory() as scratch:
        totals = trials(clips, args.seeds, Path(scratch))
    print(f"{len(clips):,} clips, {args.seeds} seeds.\n")
    print("| Flag | Faults found | Clean clips flagged |\n|---|---:|---:|")
    for flag in (*FAULTS, "any"):
        found, blamed = totals["found", flag] / totals["planted", flag], totals["blamed", flag] / totals["clean"]
        print(f"| {flag} | {found:.1%} | {blamed:.1%} |")
    print(f"| wrong_speaker, on the one other clip of a wrong label | | {totals['paired'] / totals['clean']:.1%} |")


if __name__ == "__main__":
    main()
