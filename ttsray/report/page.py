"""``report.html``: one file, with no script and nothing to fetch. Every list and every string in it has a limit."""

import json
from pathlib import Path
from typing import NamedTuple

import jinja2

from ttsray.core.columns import Column
from ttsray.core.database import Database
from ttsray.core.wording import shorten
from ttsray.report import charts, timelines
from ttsray.report.excerpts import Excerpts, in_turn
from ttsray.report.next_steps import next_steps
from ttsray.report.rejected import load_reasons
from ttsray.report.shown_clips import decode_clips, load_clips
from ttsray.store.audit import Audit
from ttsray.store.audit.findings import FLAGS, TITLES, speaker_name
from ttsray.store.audit.rows import BANDWIDTH, SNR, charted, codebooks
from ttsray.store.audit.voices import MAX_COMPARED, MAX_SPEAKERS, voice_column
from ttsray.store.dataset import StoredDataset

_WORST = 5
_SAMPLES = 3
_SPEAKERS_LISTED = 12
_SPEAKERS_PLAYED = 40
_MEASURES = {
    SNR: ("Speech over noise", "dB"),
    BANDWIDTH: ("Bandwidth", "Hz"),
    "cer": ("Letters heard otherwise", "share"),
    "asr_logprob": ("Recogniser's confidence", "log p"),
    "asr_no_speech": ("Chance of no speech", ""),
}


class _Case(NamedTuple):
    row: int
    detail: str
    other: int | None


class _ListedSpeaker(NamedTuple):
    label: str | None
    audio_s: float
    clips: int


def render_page(dataset: StoredDataset, audit: Audit, read_audio: bool) -> tuple[str, list[str]]:
    """Also gives warnings for the terminal."""
    database = audit.database
    flagged_rows = database.create("flagged", "SELECT DISTINCT row_index FROM findings")
    flagged_s = database.value("SELECT sum(duration_s::DOUBLE) FROM clips SEMI JOIN flagged USING (row_index)") or 0.0
    labels = database.value("SELECT count(*) FROM speakers")  # rows with no label count as one more
    named_labels = database.value("SELECT count(speaker) FROM speakers")
    speakers = _largest_speakers(database)
    largest = [speaker.label for speaker in speakers]
    cases = {flag: _worst(database, flag, _WORST) for flag in FLAGS if audit.counts[flag]}
    samples = _samples(database, largest[:_SAMPLES])

    # Should the audio not all fit, each flag keeps its worst clips.
    by_rank = in_turn(cases.values())
    shown = [case.row for case in by_rank] + [case.other for case in by_rank if case.other is not None]
    excerpts = Excerpts(dataset, read_audio)
    decoded = decode_clips(dataset, samples or shown[:_SAMPLES], excerpts)
    reasons = load_reasons(dataset, excerpts)
    voices = _voices(database) if labels > 1 else []
    samples_alone = [] if decoded or voices else samples
    clips, warnings = load_clips(dataset, [*decoded, *shown, *samples_alone, *voices], excerpts)
    excerpts.remember()

    points = []
    if voice_column(dataset):
        wrong = [case.row for case in _worst(database, "wrong_speaker", charts.MAP_FLAGGED)]
        points = charts.voice_map(dataset, database, largest, wrong)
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
        samples_alone=samples_alone,
        voices=voices,
        clips=clips,
        decoded=decoded,
        histograms=_histograms(dataset, database),
        speakers=speakers,
        labels=labels,
        named_labels=named_labels,
        max_speakers=MAX_SPEAKERS,
        max_compared=MAX_COMPARED,
        colours=charts.COLOURS,
        points=points,
        codebook=charts.codebook(dataset, audit.code_counts),
        codebooks=dataset.length_column and codebooks(dataset.length_column),
        reasons=reasons,
        recordings=timelines.load_recordings(dataset, database),
        timeline_bins=timelines.BINS,
        timelines_shown=timelines.SHOWN,
        next_steps=next_steps(dataset, audit, flagged_rows),
    )
    return page, warnings


def _histograms(dataset: StoredDataset, database: Database) -> list[charts.Histogram]:
    limits = dataset.info.recipe.get("limits") or {}
    histograms = [
        charts.histogram(database, "duration_s", "Duration", "s"),
        charts.histogram(database, "letters_per_s", "Speaking rate", "letters/s"),
    ]
    for name, column in charted(dataset).items():
        title, unit = _heading(column)
        whole = bool(column.shape) or not column.dtype.startswith("float")
        histograms.append(charts.histogram(database, name, title, unit, limits.get(column.name), whole_numbers=whole))
    return [histogram for histogram in histograms if histogram]


def _heading(column: Column) -> tuple[str, str]:
    """A histogram's title and unit."""
    words = column.name.replace("_", " ").capitalize()
    if not column.shape:
        return _MEASURES.get(column.name, (words, ""))
    return words if column.holds_integers else f"{words}, frames", "per clip"


def _largest_speakers(database: Database) -> list[_ListedSpeaker]:
    query = "SELECT speaker, audio_s, clips FROM speakers ORDER BY audio_s DESC, first_row LIMIT $count"
    return [_ListedSpeaker(*row) for row in database.rows(query, count=_SPEAKERS_LISTED)]


def _worst(database: Database, flag: str, count: int) -> list[_Case]:
    query = """
        SELECT row_index, detail, other_row FROM findings WHERE flag = $flag AND NOT is_repeat
        ORDER BY -score, row_index LIMIT $count
    """
    return [_Case(*row) for row in database.rows(query, flag=FLAGS.index(flag), count=count)]


def _samples(database: Database, speakers: list[str | None]) -> list[int]:
    """Unflagged clips of these speakers, taken in turn. They go by id, so that a rerun picks the same."""
    query = """
        SELECT row_index FROM clips ANTI JOIN flagged USING (row_index) WHERE speaker IS NOT DISTINCT FROM $speaker
        ORDER BY id LIMIT $count
    """
    choices = [database.rows(query, speaker=speaker, count=_SAMPLES) for speaker in speakers]
    return [row for (row,) in in_turn(choices)][:_SAMPLES]


def _voices(database: Database) -> list[int]:
    """A clip of each of the largest speakers: if it can be, one with no flag and of a length that is quick to hear."""
    largest = f"FROM speakers ORDER BY audio_s DESC, first_row LIMIT {_SPEAKERS_PLAYED}"
    rank = "(row_index IN (FROM flagged), duration_s NOT BETWEEN 2 AND 10, id)"
    query = f"""
        SELECT arg_min(row_index, {rank}) FROM clips JOIN ({largest}) AS largest
        ON clips.speaker IS NOT DISTINCT FROM largest.speaker
        GROUP BY audio_s, first_row ORDER BY audio_s DESC, first_row
    """
    return [row for (row,) in database.rows(query)]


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
