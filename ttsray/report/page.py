"""``report.html``: one file, with no script and nothing to fetch. Every list and every string in it has a limit."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow.compute as pc

from ttsray.core.columns import Column
from ttsray.report import charts
from ttsray.report.audit import Audit
from ttsray.report.findings import Finding, shorten
from ttsray.report.listen import load_clips
from ttsray.report.rates import letters_per_s
from ttsray.report.voices import MAX_COMPARED, MAX_SPEAKERS, voice_column
from ttsray.store.dataset import StoredDataset

_WORST = 5
_SAMPLES = 3
_REASONS = 40

_TITLES = {
    "speaking_rate": "Transcript does not fit",
    "wrong_speaker": "Wrong speaker",
    "same_voice": "One voice, two labels",
    "duplicate_audio": "Duplicate audio",
    "clipping": "Clipping",
    "low_level": "Very low level",
    "long_silence": "Long silence",
    "unknown_chars": "Unknown characters",
    "over_limit": "Cut by the trainer",
}


@dataclass(frozen=True)
class _Case:
    row: int
    detail: str
    other: int | None


def render_page(dataset: StoredDataset, audit: Audit, read_audio: bool) -> str:
    rows = audit.rows
    flagged = np.zeros(len(rows), bool)
    for finding in audit.findings.values():
        flagged[finding.rows] = True
    cases = {flag: _worst(finding, audit) for flag, finding in audit.findings.items() if len(finding.rows)}
    speakers = charts.largest_speakers(rows)
    samples = _samples(audit, flagged, speakers)

    # Should the audio not all fit, each flag keeps its worst clips.
    by_rank = [worst[rank] for rank in range(_WORST) for worst in cases.values() if rank < len(worst)]
    shown = [case.row for case in by_rank] + samples + [case.other for case in by_rank if case.other is not None]

    limits = dataset.info.recipe.get("limits") or {}
    histograms = [
        charts.histogram("Duration", "s", rows.values["duration_s"]),
        charts.histogram("Speaking rate", "letters/s", letters_per_s(rows)),
        *(
            charts.histogram(_title(column), "per clip" if column.shape else "", values, limits.get(column.name))
            for column, values in rows.charted.items()
        ),
    ]
    wrong = audit.findings["wrong_speaker"].rows if "wrong_speaker" in audit.findings else np.empty(0, int)
    return _template().render(
        name=dataset.location.rsplit("/", 1)[-1],
        info=dataset.info,
        columns=dataset.columns,
        titles=_TITLES,
        findings=audit.findings,
        flagged_rows=int(flagged.sum()),
        flagged_s=float(rows.values["duration_s"][flagged].sum(dtype=np.float64)),
        cases=cases,
        samples=samples,
        clips=load_clips(dataset, shown, read_audio),
        histograms=[histogram for histogram in histograms if histogram],
        speakers=speakers,
        labels=len(rows.speakers.names),
        named_labels=len(rows.speakers.names) - rows.speakers.names.null_count,
        max_speakers=MAX_SPEAKERS,
        max_compared=MAX_COMPARED,
        colours=charts.COLOURS,
        points=charts.voice_map(dataset, rows, speakers, wrong) if voice_column(dataset) else [],
        codebook=charts.codebook(dataset, rows),
        rejections=_rejections(dataset),
    )


def _title(column: Column) -> str:
    words = column.name.replace("_", " ").capitalize()
    return f"{words}, frames" if column.shape and not column.holds_integers else words


def _worst(finding: Finding, audit: Audit) -> list[_Case]:
    places = np.arange(len(finding.rows))
    if finding.flag == "same_voice":  # one clip stands for its label
        places = np.sort(np.unique(audit.rows.speakers.numbers[finding.rows], return_index=True)[1])
    rows, others = finding.rows[places[:_WORST]].tolist(), finding.others[places[:_WORST]].tolist()
    return [
        _Case(row, finding.describe(row), None if other < 0 or finding.flag == "duplicate_audio" else other)
        for row, other in zip(rows, others, strict=True)
    ]


def _samples(audit: Audit, flagged: np.ndarray, speakers: list[charts.Speaker]) -> list[int]:
    """Unflagged clips of the largest speakers, taken in turn. They go by id, so that a rerun picks the same."""
    choices = []
    for speaker in speakers[:_SAMPLES]:
        clean = (audit.rows.speakers.numbers == speaker.number) & ~flagged
        first = pc.bottom_k_unstable(audit.rows.ids.filter(clean), _SAMPLES).to_pylist() if clean.any() else []
        choices.append(np.flatnonzero(clean)[first].tolist())
    return [rows[turn] for turn in range(_SAMPLES) for rows in choices if turn < len(rows)][:_SAMPLES]


def _rejections(dataset: StoredDataset) -> list[dict[str, Any]]:
    """The first rejected row for each reason, the commonest reason first."""
    counts = dataset.info.counts.rejected_by_reason
    if not counts:
        return []
    table = dataset.rejected()
    places = [pc.index(table["reason"], reason).as_py() for reason in sorted(counts, key=counts.__getitem__)[::-1]]
    return [table.slice(place, 1).to_pylist()[0] for place in places[:_REASONS] if place >= 0]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shorten=shorten, number=_number, time=_time, plural=_plural, setting=_setting)
    return environment.get_template("page.html.jinja")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def _time(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"


def _setting(value: object) -> str:
    return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 300)
