"""What a run reports."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tasks import Tasks
from ttsray.core.wording import counted
from ttsray.execute.progress import format_duration
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.recipes.section import MEASURES
from ttsray.report import coverage
from ttsray.store import pt
from ttsray.store.dataset import Counts, StoredDataset
from ttsray.store.workspace import REJECTED_NAME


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


def rejection_lines(plan: Plan, counts: Counts) -> list[str]:
    lines = [f"Rejected {counted(counts.rows_rejected, 'row')}:"] if counts.rows_rejected else []
    for reason, rows in counts.rejected_by_reason.items():
        first = pc.index(plan.clips["reason"], reason).as_py()
        source, line, detail = (plan.clips[name][first].as_py() for name in ("source", "line", "detail"))
        where = source.rsplit("/", 1)[-1] + (f" line {line}" if line else "")
        example = "".join(char if char.isprintable() else " " for char in f"{where}: {detail}"[:240])
        lines.append(f"  {rows:>7,} {reason}, such as {example}")
    return lines


def finished_lines(plan: Plan, dataset: StoredDataset, rows_encoded: int, elapsed_s: float, changed: bool) -> list[str]:
    counts = dataset.info.counts
    kept = f"Kept {counts.rows_kept:,} of {counted(counts.rows_in, 'clip')} ({format_duration(counts.audio_s)})"
    if "recording" in dataset.schema().names:
        kept += f", from {counts.recordings_kept:,} of {counted(counts.recordings_in, 'recording')}"
    work = f"Encoded {rows_encoded:,}" if changed else "Nothing had changed. Checked"
    return [f"{kept}. {work} in {format_duration(max(elapsed_s, 1))}.", *rejection_lines(plan, counts)]


def coverage_lines(dataset: StoredDataset, spec: Spec, tasks: Tasks) -> list[str]:
    return coverage.coverage_lines(dataset, spec.graph.limited, tasks)


def file_lines(dataset: StoredDataset, flags: dict[str, int]) -> list[str]:
    info = dataset.info
    places = {"data/": f"{counted(len(info.shards), 'Parquet shard')}"}
    places |= {f"{pt.FOLDERS[mode]}/": f"a .pt file per {mode.removesuffix('s')}" for mode in info.pt}
    places |= {REJECTED_NAME: "each rejected row, with its line and reason"} if info.counts.rows_rejected else {}
    flagged = ", ".join(f"{rows:,} {flag}" for flag, rows in flags.items() if rows)
    places["report.html"] = f"flagged: {flagged}" if flagged else "charts, and clips to listen to"
    width = max(map(len, places))
    return [f"In {dataset.location}:", *(f"  {name:<{width}}  {what}" for name, what in places.items())]


def plan_lines(plan: Plan, spec: Spec, counts: Counts, lost: int, damaged: int) -> list[str]:
    """For a dry run."""
    lines = [f"Dry run: {counts.rows_kept:,} of {counted(counts.rows_in, 'clip')} look usable."]
    durations_s = plan.clips["duration_s"].cast(pa.float64()).to_numpy()
    heavy = plan.where(lambda need: not spec.is_quick(need))
    for need in np.unique(plan.need[heavy]):
        which = plan.need == need
        sections = ", ".join(name for name in spec.graph.nodes if name in plan.needs[need]).replace(
            f"audio, {MEASURES}", "audio"
        )
        lines.append(f"  {which.sum():>7,} to compute ({format_duration(durations_s[which].sum())}): {sections}")
    others = {
        "to update from stored columns, with no audio read": int((plan.usable & ~plan.current & ~heavy).sum()),
        "up to date": int(plan.current.sum()),
        "to remove": lost,
        "damaged or missing shard(s) to rebuild": damaged,
    }
    lines += [f"  {rows:>7,} {what}" for what, rows in others.items() if rows]
    return lines + rejection_lines(plan, counts)
