"""What ``ttsray check`` prints."""

import codecs
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ttsray.core.wording import printable, shorten
from ttsray.sources import Corpus
from ttsray.sources.finding.advice import missing_audio_advice
from ttsray.sources.recordings import long_rows_advice
from ttsray.text.files import TEXT_FILE

ROW_KEYS = ("id", "audio", "text", "speaker", "language", "line", "reason")
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_READINGS_SHOWN = 5
_ROWS_SHOWN = 3
_LINES_SHOWN = 12
_VALUES_SHOWN = 6


def json_lines(table: pa.Table) -> Iterator[str]:
    """JSON is UTF-8, so any other output gets its escapes, which lose nothing."""
    escaped = codecs.lookup(sys.stdout.encoding or "utf-8").name != "utf-8"
    for row in table.select(ROW_KEYS).to_pylist():
        yield json.dumps(row, ensure_ascii=escaped).translate(_LINE_BREAKS)


def reading_lines(corpus: Corpus) -> list[str]:
    lines = []
    for reading in corpus.readings[:_READINGS_SHOWN]:
        lines += [reading.source, f"  Format:  {reading.format}", f"  Columns: {reading.columns}"]
        lines += [f"  Note:    {note}" for note in reading.notes]
        for row in corpus.take(reading.rows[:_ROWS_SHOWN]).to_pylist():
            shown = [f"{key}={shorten(row[key], 70)!r}" for key in ("id", "speaker", "language", "text") if row[key]]
            if row.get(TEXT_FILE):
                shown.append(f"{TEXT_FILE}={row[TEXT_FILE]!r}")
            label = f"Line {row['line']}:" if row["line"] else "Row:"
            lines.append(f"  {label:8} {' '.join(shown)}")
    others = corpus.readings[_READINGS_SHOWN:]
    if others:
        lines.append(f"and {len(others):,} more sources")
        notes = [f"  Note:    {reading.source}: {note}" for reading in others for note in reading.notes]
        lines += notes[:_LINES_SHOWN]
        if len(notes) > _LINES_SHOWN:
            lines.append(f"  and {len(notes) - _LINES_SHOWN:,} more notes")
    return list(map(printable, lines))


class CheckSummary:
    """Takes the corpus's rows in order, a table or another summary at a time."""

    def __init__(self, long_s: float) -> None:
        self.usable = self._seen = 0
        self._long_s, self._long, self._longest_id = long_s, 0, ""
        self._audio_s, self._shortest_s, self._longest_s = 0.0, float("inf"), 0.0
        self._values: dict[str, Counter[Any]] = {name: Counter() for name in ("speaker", "language", "sample_rate")}
        self._reasons: Counter[str] = Counter()
        self._examples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._missing: Counter[str] = Counter()
        self._first_missing: dict[str, tuple[int, str]] = {}

    def add(self, table: pa.Table) -> None:
        names = ["id", "audio", "source", "line", "reason", "detail", "duration_s", *self._values]
        for index, row in enumerate(table.select(names).to_pylist(), self._seen):
            for name, counts in self._values.items():
                if row[name] is not None:
                    counts[row[name]] += 1
            if reason := row["reason"]:
                self._reasons[reason] += 1
                if len(self._examples[reason]) < _LINES_SHOWN:
                    self._examples[reason].append(row)
                if reason == "audio_missing" and row["audio"]:
                    self._missing[row["source"]] += 1
                    self._first_missing.setdefault(row["source"], (index, row["audio"]))
            else:
                self.usable += 1
                self._audio_s += row["duration_s"]
                self._shortest_s = min(self._shortest_s, row["duration_s"])
                self._long += row["duration_s"] > self._long_s
                self._longest_s, self._longest_id = max(self._longest(), (row["duration_s"], row["id"]))
        self._seen += len(table)

    def merge(self, later: "CheckSummary") -> None:
        for name, counts in self._values.items():
            counts.update(later._values[name])
        self._reasons.update(later._reasons)
        for reason, rows in later._examples.items():
            self._examples[reason] = (self._examples[reason] + rows)[:_LINES_SHOWN]
        self._missing.update(later._missing)
        for source, (index, tried) in later._first_missing.items():
            self._first_missing.setdefault(source, (self._seen + index, tried))
        self.usable += later.usable
        self._seen += later._seen
        self._audio_s += later._audio_s
        self._shortest_s = min(self._shortest_s, later._shortest_s)
        self._longest_s, self._longest_id = max(self._longest(), later._longest())
        self._long += later._long

    def _longest(self) -> tuple[float, str]:
        return self._longest_s, self._longest_id

    def reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self._reasons.most_common())

    def lines(self, corpus: Corpus) -> list[str]:
        usable = f"{self.usable - self._long:,} usable"
        if self._long:
            usable += f", {self._long:,} over-long"
        lines = [f"Rows:         {self._seen:,} ({usable}, {self._seen - self.usable:,} with problems)"]
        if self.usable:
            clips = f"from {self._shortest_s:.2f} s to {self._longest_s:.2f} s a row"
            lines.append(f"Audio:        {self._audio_s / 3600:,.2f} hours ({self._audio_s:,.1f} s), {clips}")
            lines.append(f"Sample rates: {_most_common(self._values['sample_rate'], ' Hz')}")
        speakers = self._values["speaker"]
        named = f"{len(speakers):,}: {_most_common(speakers)}" if speakers else "none named"
        lines.append(f"Speakers:     {named}")
        if self._values["language"]:
            lines.append(f"Languages:    {_most_common(self._values['language'])}")
        if self._reasons:
            lines += ["", "Problems:"]
        for reason, count in self._reasons.most_common():
            lines += self._problem_lines(reason, count, len(corpus.readings) > 1)
        if self._long:
            lines += ["", long_rows_advice(self._long, self._longest_id, self._longest_s, corpus.transcribe_advice)]
        elif self._reasons["too_long"]:
            lines += ["", f"Some rows are too long to be clips. {corpus.transcribe_advice}"]
        elif 2 * self._reasons["empty_text"] > self._seen:
            lines += ["", f"Most rows have no text. {corpus.transcribe_advice}"]
        return list(map(printable, lines + self._advice(corpus)))

    def _problem_lines(self, reason: str, count: int, several: bool) -> list[str]:
        examples = self._examples[reason]
        numbers = [str(row["line"]) for row in examples if row["line"] and not several]
        more = ", ..." if count > len(numbers) else ""
        where = f" (lines {', '.join(numbers)}{more})" if len(numbers) > _ROWS_SHOWN else ""
        lines = [f"  {reason}: {count:,}{where}"]
        for row in examples[:_ROWS_SHOWN]:
            file = "/".join(row["source"].split("/")[-2:]) + ", " if several else ""
            place = f"{file}line {row['line']}" if row["line"] else row["id"]
            lines.append(f"    {place}: {row['detail']}")
        return lines

    def _advice(self, corpus: Corpus) -> list[str]:
        for reading in corpus.readings:
            if 2 * self._missing[reading.source] > len(reading.rows):
                index, tried = self._first_missing[reading.source]
                written = corpus.take(range(index, index + 1))["audio"][0].as_py()
                return ["", *missing_audio_advice(reading.source, written, tried)]
        return []


def _most_common(counts: Counter[Any], unit: str = "") -> str:
    shown = [f"{shorten(str(value), 24)}{unit} ({count:,})" for value, count in counts.most_common(_VALUES_SHOWN)]
    return ", ".join(shown) + ", ..." * (len(counts) > _VALUES_SHOWN)
