"""What ``ttsray check`` finds out about each row. Its audio is judged by the code that plans ``prepare``."""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from ttsray.audio.decode import AudioRef, Header, read_header
from ttsray.cli.check_summary import ROW_KEYS, CheckSummary
from ttsray.core.errors import Rejection
from ttsray.core.scratch import Scratch
from ttsray.core.storage import is_remote
from ttsray.core.tables import in_slices, with_columns
from ttsray.core.tasks import Tasks
from ttsray.plan.naming import Naming
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.recipes.recipe import Limits, Recipe
from ttsray.recipes.section import SEGMENTER, Section
from ttsray.report.coverage import Coverage
from ttsray.run import loaded
from ttsray.run.find_clips import with_sidecars
from ttsray.run.reading import audio_refs, sidecars
from ttsray.run.worksheet import Worksheet
from ttsray.sources.corpus import Corpus, LocateBlock, with_transcripts
from ttsray.sources.recordings import LONG_ROW_S
from ttsray.steps.segmenter import Cut, Cutter, ModelSegmenter
from ttsray.steps.step import Step
from ttsray.text.files import TEXT_FILE

_BATCH_ROWS = 4096
_THREADS = 16
_READ_HERE = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".tar", ".parquet", ".arrow")
_FOUND = pa.schema(
    {"reason": pa.string(), "detail": pa.string(), "duration_s": pa.float64(), "sample_rate": pa.int32()}
)

_Found = tuple[str | None, str | None, float | None, int | None]


class Inspection:
    def __init__(self, recipe: str | None, settings: Sequence[str], models: str | None) -> None:
        plain = Recipe("", {SEGMENTER: Section(SEGMENTER, "clips")}, Limits())
        graph = Graph.of(plain if recipe is None else load_recipe(recipe, settings))
        self.needs_text = recipe is None or graph.needs_text
        self.recordings = any(TEXT_FILE in node.reads for node in graph.nodes.values())
        self.language: str | None = getattr(graph.segmenter.section.part, "language", None)
        self._long_s = LONG_ROW_S if self.needs_text and not graph.splits else math.inf
        quick = [name for name, node in graph.nodes.items() if node.place == "quick" and not graph.parents(name)]
        self._has_models = isinstance(graph.segmenter.section.part, ModelSegmenter)
        self._graph = graph.with_files(models, only=quick if self._has_models else [SEGMENTER, *quick])
        self._quick = [self._graph.nodes[name] for name in quick]
        # A whole recording's length says nothing of its slices'.
        self._estimated = [column for column in self._graph.limited if column.frames_per_s and not graph.splits]
        self._cutter()  # for its refusals

    def run(
        self, corpus: Corpus, tasks: Tasks, show: Callable[[pa.Table], None] | None
    ) -> tuple[CheckSummary, list[str]]:
        """The summary, and the lines on coverage. ``show`` gets the judged rows, in order."""
        Naming.of(corpus.schema, self._graph, lambda _: True)  # for its refusals
        summary, coverage = CheckSummary(self._long_s), Coverage(self._graph.limited)
        inspect = functools.partial(self._inspect, corpus.locator(tasks), tasks.scratch if show else None)
        for counted, covered, name in tasks.map(inspect, corpus.blocks):
            summary.merge(counted)
            coverage.merge(covered)
            if show and name:
                show(tasks.scratch.get(name))
                tasks.scratch.drop([name])
        all_well = ["The tokenizer covers every character, and no row is over a limit."] if self._quick else []
        lines = coverage.lines() or all_well
        return summary, ["", *lines] if lines else []

    def _inspect(
        self, locate: LocateBlock, scratch: Scratch | None, block: str
    ) -> tuple[CheckSummary, Coverage, str | None]:
        summary, coverage, judged = CheckSummary(self._long_s), Coverage(self._graph.limited), []
        for rows in in_slices(locate(block), _BATCH_ROWS):
            table = self._with_headers(with_sidecars(rows, sidecars(self._graph)))
            self._cover(table, coverage)
            summary.add(table)
            judged.append(table.select(ROW_KEYS))
        return summary, coverage, scratch.put(pa.concat_tables(judged)) if scratch else None

    def _cutter(self) -> Cutter:
        """A segmenter that needs models judges only the header."""
        segmenter = self._graph.segmenter
        return functools.partial(_whole, segmenter.part(ModelSegmenter)) if self._has_models else loaded.load(segmenter)

    def _with_headers(self, table: pa.Table) -> pa.Table:
        """Add ``duration_s`` and ``sample_rate``, and the audio's faults as reasons."""
        refs, look = audio_refs(table), functools.partial(_look, self._cutter())
        known = refs, table["reason"].to_pylist(), table["detail"].to_pylist()
        slow = any(_has_slow_header(ref.location) for ref in refs if ref.location)
        with _quiet_decoders(), ThreadPoolExecutor(_THREADS) as pool:
            found = list((pool.map if slow else map)(look, *known))
        columns = zip(_FOUND, zip(*found, strict=True), strict=True)
        return with_columns(table, **{field.name: pa.array(values, field.type) for field, values in columns})

    def _cover(self, table: pa.Table, coverage: Coverage) -> None:
        """Rows whose audio is elsewhere count too: a tokenizer can be checked before the audio is copied."""
        if not (self._quick or self._estimated):
            return
        sheet, graph = Worksheet(with_transcripts(table) if self._quick else table), self._graph
        for node in self._quick:
            sheet.run(node, loaded.load(node), range(len(sheet.rows)))
        table = sheet.kept()
        durations_s = table["duration_s"].fill_null(0).to_numpy()
        estimates = {
            column.name: graph.nodes[graph.makers[column.name]].part(Step).estimate_frames(column, durations_s)
            for column in self._estimated
        }
        coverage.add(table, estimates)


def _has_slow_header(location: str) -> bool:
    """Threads pay only where a header takes a request or a run of ffprobe."""
    return is_remote(location) or not location.lower().endswith(_READ_HERE)


def _whole(segmenter: ModelSegmenter, ref: AudioRef, header: Header) -> list[Cut]:
    segmenter.count_parts(header)
    return [Cut(0.0, header.duration_s)]


def _look(cutter: Cutter, ref: AudioRef, reason: str | None, detail: str | None) -> _Found:
    if reason:
        return reason, detail, None, None
    try:
        header = read_header(ref)
        cuts = cutter(ref, header)
    except Rejection as rejection:
        return rejection.reason, rejection.detail, None, None
    if all(cut.reason for cut in cuts):
        return cuts[0].reason, cuts[0].detail, None, None
    return None, None, header.duration_s, header.sample_rate


@contextmanager
def _quiet_decoders() -> Iterator[None]:
    """The MP3 decoder writes its own complaints to the terminal."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
