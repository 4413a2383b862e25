"""How many planted faults the audit finds in real speech, and how many clean clips it blames.

python -m benchmarks.audit SOURCE... [--seeds 30]

The sources are read as one corpus, of whole files with transcripts and speakers, that is taken to be clean.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from tests.report.corpus import encode, plant, read_clip, store
from ttsray.manifests import SourceOptions, read_sources
from ttsray.report.audit import audit

FAULTS = ("speaking_rate", "wrong_speaker", "duplicate_audio", "clipping")


def read_clips(sources: list[str]) -> list[dict]:
    corpus = read_sources(sources, SourceOptions())
    return [
        read_clip(Path(row["audio"]), row["text"], row["speaker"] or row["source"])
        | {"id": str(number), "language": row["language"]}
        for number, row in enumerate(corpus.locator(corpus.rows).to_pylist())
        if row["reason"] is None
    ]


def trials(clean: list[dict], seeds: int, scratch: Path) -> Counter:
    """Totals over all seeds. Each kind of fault spoils about 2% of the clips, and at least two."""
    known = {id(clip["samples"]): row for clip, row in zip(clean, encode(clean, scratch), strict=True)}
    totals: Counter = Counter()
    for seed in range(seeds):
        clips = [dict(clip) for clip in clean]
        planted = plant(clips, 2 * max(len(clips) // 100, 1), random.Random(seed))
        rows = [
            (known.get(id(clip["samples"])) or encode([clip], scratch)[0])
            | {name: clip[name] for name in ("id", "text", "speaker", "language")}
            for clip in clips
        ]
        findings = audit(store(scratch / str(seed), rows, shard_rows=1000)).findings
        labels = Counter(row["speaker"] for row in rows)
        spoilt = {row["speaker"] for row in rows if planted.get(row["id"]) == "wrong_speaker"}
        for number, row in enumerate(rows):
            flags = {flag for flag, finding in findings.items() if number in finding.rows}
            if fault := planted.get(row["id"]):
                for name in (fault, "any"):
                    totals["planted", name] += 1
                    totals["found", name] += fault in flags
                continue
            totals["clean"] += 1
            totals["blamed", "any"] += bool(flags)
            totals.update(("blamed", flag) for flag in flags)
            # Of two clips that share a label and not a voice, nothing tells which one is wrong.
            totals["paired"] += flags == {"wrong_speaker"} and row["speaker"] in spoilt and labels[row["speaker"]] == 2
    return totals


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
