"""``report.html``: one file, with no script and nothing to fetch. Every list and every string in it has a limit."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
import pyarrow.compute as pc

from ttsray.core.columns import Column
from ttsray.core.scratch import Scratch
from ttsray.report import charts, timelines
from ttsray.report.excerpts import Excerpts
from ttsray.report.listen import decode_clips, load_clips
from ttsray.report.next_steps import next_steps
from ttsray.report.rejected import load_reasons
from ttsray.store.audit import Audit
from ttsray.store.audit.findings import FLAGS, TITLES, shorten, speaker_name, worst
from ttsray.store.audit.rows import BANDWIDTH, SNR, Notes, chart_name, charted, codebooks
from ttsray.store.audit.voices import MAX_COMPARED, MAX_SPEAKERS, voice_column
from ttsray.store.dataset import StoredDataset

_WORST = 5
_SAMPLES = 3
_MEASURES = {
    SNR: ("Speech over noise", "dB"),
    BANDWIDTH: ("Bandwidth", "Hz"),
    "cer": ("Letters heard otherwise", "share"),
    "asr_logprob": ("Recogniser's confidence", "log p"),
    "asr_no_speech": ("Chance of no speech", ""),
}


@dataclass(frozen=True)
class _Case:
    row: int
    detail: str
    other: int | None


def render_page(dataset: StoredDataset, scratch: Scratch, audit: Audit, read_audio: bool) -> tuple[str, list[str]]:
    """Also gives warnings for the terminal. Goes through the audit's notes a block at a time."""
    flagged_rows, flagged_s = 0, 0.0
    for notes in audit.notes:
        rows = notes.read(scratch, "flags", "duration_s")
        durations_s = rows["duration_s"][rows["flags"] > 0]
        flagged_rows, flagged_s = flagged_rows + len(durations_s), flagged_s + float(durations_s.sum(dtype=np.float64))
    found = _worst(scratch, audit)
    cases = {flag: listed[:_WORST] for flag, listed in found.items()}
    samples = _samples(scratch, audit)

    # Should the audio not all fit, each flag keeps its worst clips.
    by_rank = [listed[rank] for rank in range(_WORST) for listed in cases.values() if rank < len(listed)]
    shown = [case.row for case in by_rank] + samples + [case.other for case in by_rank if case.other is not None]
    excerpts = Excerpts(dataset, read_audio)
    decoded = decode_clips(dataset, samples or shown[:_SAMPLES], excerpts)
    reasons = load_reasons(dataset, excerpts)
    clips, warnings = load_clips(dataset, shown if samples else [*decoded, *shown], excerpts)
    excerpts.remember()

    def read(name: str, notes: Notes) -> np.ndarray:
        return notes.read(scratch, name)[name]

    def histogram(title: str, unit: str, name: str, limit: int | None = None) -> charts.Histogram | None:
        return charts.histogram(title, unit, [functools.partial(read, name, notes) for notes in audit.notes], limit)

    limits = dataset.info.recipe.get("limits") or {}
    histograms = [
        histogram("Duration", "s", "duration_s"),
        histogram("Speaking rate", "letters/s", "letters_per_s"),
        *(histogram(*_heading(column), chart_name(column), limits.get(column.name)) for column in charted(dataset)),
    ]
    wrong = [case.row for case in found.get("wrong_speaker", [])]
    page = _template().render(
        name=dataset.location.rsplit("/", 1)[-1],
        info=dataset.info,
        columns=dataset.columns,
        titles=TITLES,
        flags=audit.counts,
        skipped=audit.skipped,
        flagged_rows=flagged_rows,
        flagged_s=flagged_s,
        cases=cases,
        samples=samples,
        clips=clips,
        decoded=decoded,
        histograms=[histogram for histogram in histograms if histogram],
        speakers=audit.census.largest,
        labels=audit.census.labels,
        named_labels=audit.census.named_labels,
        max_speakers=MAX_SPEAKERS,
        max_compared=MAX_COMPARED,
        colours=charts.COLOURS,
        points=charts.voice_map(dataset, scratch, audit, wrong) if voice_column(dataset) else [],
        codebook=charts.codebook(dataset, scratch, audit),
        codebooks=dataset.length_column and codebooks(dataset.length_column),
        reasons=reasons,
        timelines=timelines.load_timelines(dataset),
        timeline_bins=timelines.BINS,
        timelines_shown=timelines.SHOWN,
        next_steps=next_steps(dataset, audit, reasons, flagged_rows),
    )
    return page, warnings


def _heading(column: Column) -> tuple[str, str]:
    """A histogram's title and unit."""
    words = column.name.replace("_", " ").capitalize()
    if not column.shape:
        return _MEASURES.get(column.name, (words, ""))
    return words if column.holds_integers else f"{words}, frames", "per clip"


def _worst(scratch: Scratch, audit: Audit) -> dict[str, list[_Case]]:
    cases: dict[str, list[_Case]] = {}
    for found in worst(scratch, audit.runs).select(["flag", "row", "detail", "other_row"]).to_pylist():
        cases.setdefault(FLAGS[found["flag"]], []).append(_Case(found["row"], found["detail"], found["other_row"]))
    return cases


def _samples(scratch: Scratch, audit: Audit) -> list[int]:
    """Unflagged clips of the largest speakers, taken in turn. They go by id, so that a rerun picks the same."""
    choices: dict[str | None, list[tuple[str, int]]] = {one.label: [] for one in audit.census.largest[:_SAMPLES]}
    for notes in audit.notes:
        rows = notes.read(scratch, "id", "speaker", "flags")
        labels = rows.table["speaker"]
        for label, least in choices.items():
            own = labels.is_null() if label is None else pc.equal(labels, label).fill_null(False)
            clean = np.flatnonzero(own.to_numpy() & (rows["flags"] == 0))
            if len(clean):
                first = clean[pc.bottom_k_unstable(rows.table["id"].take(clean), _SAMPLES).to_numpy()]
                more = zip(rows.table["id"].take(first).to_pylist(), rows.numbers(first).tolist(), strict=True)
                least[:] = sorted([*least, *more])[:_SAMPLES]
    return [least[turn][1] for turn in range(_SAMPLES) for least in choices.values() if turn < len(least)][:_SAMPLES]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shorten=shorten, speaker_name=speaker_name)
    environment.filters.update(number=_number, time=_time, clock=_clock, plural=_plural, setting=_setting)
    return environment.get_template("page.html.jinja")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def _time(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 60 else (60, "min") if seconds < 3600 else (3600, "h")
    return f"{seconds / size:,.1f}\N{NO-BREAK SPACE}{unit}"


def _clock(seconds: float) -> str:
    """A place in a recording, as players show it."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{start}:{tenths / 10:04.1f}"


def _setting(value: object) -> str:
    return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 300)
