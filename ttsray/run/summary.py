"""What a run reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ttsray.core.database import Database
from ttsray.core.wording import counted, format_duration, format_size, printable
from ttsray.plan.clips import READ_FAULT
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.plan.tally import Tally
from ttsray.recipes.section import MEASURES
from ttsray.run.changes import RowChanges
from ttsray.sources.recordings import LONG_ROW_S, long_rows_advice
from ttsray.store import attic, pt
from ttsray.store.audit.findings import speaker_name
from ttsray.store.dataset import Counts, StoredDataset
from ttsray.store.query import Query, answer
from ttsray.store.workspace import REJECTED_NAME
from ttsray.text.languages import LANGUAGES

_ACTIVITIES = {"decoding": "decoding", "models": "in models", "steps": "in CPU steps", "writing": "writing"}
_LONG_WAIT_S = 30
_MAIN_SPEAKERS = 5


@dataclass(frozen=True)
class Summary:
    """``str()`` gives the text that the command prints. After a dry run, the figures are those of the plan."""

    rows_in: int
    rows_kept: int
    rows_rejected: int
    rows_encoded: int
    """The rows whose audio went through a step in this run."""
    audio_s: float
    """The length of the kept rows."""
    elapsed_s: float
    rejected_by_reason: dict[str, int]
    recordings_in: int
    """The rows of the sources. It differs from ``rows_in`` where the recipe slices them."""
    recordings_kept: int
    recordings_rejected: int
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def summarise(counts: Counts, rows_encoded: int, elapsed_s: float, lines: list[str]) -> Summary:
    figures = counts.model_dump(exclude={"rejected_s_by_reason"})
    return Summary(**figures, rows_encoded=rows_encoded, elapsed_s=round(elapsed_s, 2), _text="\n".join(lines))


def rejection_lines(tally: Tally) -> list[str]:
    counts = tally.counts()
    lines = [f"Rejected {counted(counts.rows_rejected, 'row')}:"] if counts.rows_rejected else []
    for reason, rows in counts.rejected_by_reason.items():
        lines.append(f"  {rows:>7,} {reason}, such as {_example(tally.examples[reason], 'detail')}")
    if standing := tally.stand_ins:
        lines.append(
            f"Warning: {counted(standing, 'row')} stayed as published, since the audio could not be read this time, "
            f"such as {_example(tally.examples['stand_ins'], READ_FAULT)}"
        )
    if corrected := tally.corrected_in_vain:
        lines.append(
            f"Warning: {counted(corrected, 'clip')} with a corrected text stayed out, "
            f"such as {_example(tally.examples['corrected_in_vain'], 'reason')}. To let one in, set its drop to no."
        )
    return lines


def _example(row: dict[str, Any], cause: str) -> str:
    source = row["source"].rsplit("/", 1)[-1]
    where = f"{source} line {row['line']}" if row["line"] else row["id"] or source
    return "".join(char if char.isprintable() else " " for char in f"{where}: {row[cause]}"[:240])


def finished_lines(
    tally: Tally, dataset: StoredDataset, rows_encoded: int, elapsed_s: float, changed: bool
) -> list[str]:
    counts = dataset.info.counts
    kept = f"Kept {counts.rows_kept:,} of {counted(counts.rows_in, 'clip')} ({format_duration(counts.audio_s)})"
    if "recording" in dataset.schema().names:
        kept += f", from {counts.recordings_kept:,} of {counted(counts.recordings_in, 'recording')}"
    work = f"Encoded {rows_encoded:,}" if changed else "Nothing had changed. Checked"
    return [f"{kept}. {work} in {format_duration(max(elapsed_s, 1))}.", *rejection_lines(tally)]


def accounting_lines(counts: Counts, tally: Tally) -> list[str]:
    recorded_s = tally.recorded_s
    if not recorded_s:
        return []
    rejected_s = sum(counts.rejected_s_by_reason.values())
    parts = {"kept": counts.audio_s, "rejected": rejected_s, "pause": max(recorded_s - counts.audio_s - rejected_s, 0)}
    shares = ", ".join(f"{format_duration(s)} {name} ({s / recorded_s:.0%})" for name, s in parts.items())
    lines = [f"Of {format_duration(recorded_s)} of recordings: {shares}."]
    if apart := tally.recordings_by_channel:
        lines.append(f"In {counted(apart, 'recording')}, each channel has its own speech and is cut and counted apart.")
    return lines


def language_lines(seconds: Mapping[str, float]) -> list[str]:
    if len(seconds) < 2:
        return []
    codes = sorted(seconds, key=lambda code: (-seconds[code], code))
    shares = ", ".join(f"{format_duration(seconds[code])} {LANGUAGES.get(code, code)}" for code in codes)
    return [f"The clips are in several languages: {shares}. To select one: --where language={codes[0]}"]


def change_lines(changes: RowChanges) -> list[str]:
    names = ("added", "removed", "relabelled", "with a new text")
    parts = [f"{rows:,} {name}" for rows, name in zip(changes, names, strict=True) if rows]
    return [f"Clips changed: {', '.join(parts)}."] if parts else []


def speaker_line(dataset: StoredDataset, database: Database) -> str:
    """The labels that a step gave, which the next command needs."""
    total, tables = answer(dataset, Query(by="speaker", limit=_MAIN_SPEAKERS), database)
    main = [row for table in tables for row in table.to_pylist()]
    named = ", ".join(f"{speaker_name(row['speaker'])} ({format_duration(row['duration_s'])})" for row in main)
    rest_s = dataset.info.counts.audio_s - sum(row["duration_s"] for row in main)
    rest = f", and {total - len(main):,} more ({format_duration(rest_s)})" if total > len(main) else ""
    return printable(f"Speakers: {named}{rest}.")


def long_row_lines(tally: Tally, advice: str) -> list[str]:
    row = tally.examples.get("long")
    if not row:
        is_long = tally.rejected_s.get("too_long", 0) > LONG_ROW_S * tally.rejected["too_long"]
        return [f"Some rows are too long to be clips. {advice}"] if is_long else []
    return [f"Warning: {long_rows_advice(tally.long, printable(row['id']), row['duration_s'], advice)}"]


def time_lines(reading_s: float, spent_s: Mapping[str, float], cutting_s: float = 0) -> list[str]:
    if not spent_s:
        return []
    spent = (f"{format_duration(spent_s[name])} {doing}" for name, doing in _ACTIVITIES.items() if name in spent_s)
    cutting = f", and cutting the recordings {format_duration(cutting_s)}" if cutting_s else ""
    lines = [f"Reading the sources took {format_duration(reading_s)}{cutting}. Workers spent {', '.join(spent)}."]
    waiting_s, models_s = spent_s.get("waiting", 0), spent_s.get("models", 0)
    if models_s and waiting_s > max(_LONG_WAIT_S, models_s / 3):
        cores = math.ceil(sum(spent_s.get(name, 0) for name in ("decoding", "steps", "writing")) / models_s)
        lines.append(
            f"The actors waited for input {waiting_s / (waiting_s + models_s):.0%} of the time. Add CPUs: it takes "
            f"{counted(cores, 'core')} to keep one actor busy, or fewer with the audio on faster storage."
        )
    return lines


def audit_failure(dataset: StoredDataset, error: Exception) -> str:
    cause = printable(" ".join(f"{type(error).__name__}: {error}".split())[-240:])
    return f"Warning: the dataset is whole, but its audit failed ({cause}). Try: ttsray report {dataset.location}"


def file_lines(dataset: StoredDataset, flags: dict[str, int] | None) -> list[str]:
    info = dataset.info
    places = {"data/": counted(len(info.shards), "Parquet shard")}
    places |= {f"{pt.FOLDERS[mode]}/": f"a .pt file per {mode.removesuffix('s')}" for mode in info.pt}
    if info.counts.rows_rejected:
        places[REJECTED_NAME] = "each rejected row, with its line and reason"
    if flags is not None:
        flagged = ", ".join(f"{rows:,} {flag}" for flag, rows in flags.items() if rows)
        places["report.html"] = f"flagged: {flagged}" if flagged else "charts, and clips to listen to"
    if size := sum(file.bytes for file, _ in attic.contents(dataset.location)):
        what = f"{format_size(size)} of unused results, kept for {attic.KEPT_DAYS} days or until ttsray prune"
        places[f"{attic.FOLDER}/"] = what
    width = max(map(len, places))
    return [f"In {dataset.location}:", *(f"  {name:<{width}}  {what}" for name, what in places.items())]


def plan_lines(plan: Plan, spec: Spec, lost: int, damaged: int) -> list[str]:
    """For a dry run."""
    tally = plan.tally
    lines = [f"Dry run: {tally.kept:,} of {counted(tally.clips, 'clip')} look usable."]
    costly = {need: rows for need, rows in tally.needs.items() if not spec.is_quick(need)}
    for need, rows in costly.items():
        sections = ", ".join(name for name in spec.graph.nodes if name in need).replace(f"audio, {MEASURES}", "audio")
        lines.append(f"  {rows:>7,} to compute ({format_duration(tally.needs_s[need])}): {sections}")
    others = {
        "to update from stored columns, with no audio read": tally.kept - tally.current - sum(costly.values()),
        "up to date": tally.current,
        "to remove": lost,
        "damaged or missing shard(s) to rebuild": damaged,
    }
    lines += [f"  {rows:>7,} {what}" for what, rows in others.items() if rows]
    if plan.known_audio and tally.unhashed:
        lines.append("A clip that was only moved, copied or touched would be known by its sound, and not be encoded.")
    return lines + rejection_lines(tally)
