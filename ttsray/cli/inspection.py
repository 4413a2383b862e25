"""What ``ttsray check`` finds out about each row: its file, its header, and what a recipe would make of its text."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from ttsray.audio.decode import AudioRef, read_header
from ttsray.core.errors import Rejection
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.storage import is_remote
from ttsray.manifests.corpus import Corpus, with_transcripts
from ttsray.report.coverage import Coverage
from ttsray.steps.segmenters.clips import WholeClips

_BATCH_ROWS = 4096
_THREADS = 16
_S3_TOKENS_PER_S = 25
_FOUND = pa.schema(
    {"reason": pa.string(), "detail": pa.string(), "duration_s": pa.float64(), "sample_rate": pa.int32()}
)

_Found = tuple[str | None, str | None, float | None, int | None]


class Inspection:
    def __init__(self, recipe: str | None, settings: Sequence[str], models: str | None) -> None:
        self.needs_text = True
        self._clips: WholeClips | None = WholeClips.model_validate({"kind": "clips"})
        self._text = None
        if recipe is None:
            return
        from ttsray.recipes.graph import resolve
        from ttsray.recipes.load import load_recipe

        loaded = load_recipe(recipe, settings)
        self.needs_text = loaded.needs_text
        self._clips = loaded.audio if isinstance(loaded.audio, WholeClips) else None  # slicing reads every sample
        self._s3 = loaded.speech is not None and loaded.speech.kind == "s3"
        self._coverage = Coverage(loaded.limits.text_tokens, loaded.limits.speech_tokens)
        if loaded.text:
            self._text = loaded.text, loaded.text.load(resolve(loaded, models, ["text"]).parts["text"].files)

    def tables(self, corpus: Corpus) -> Iterator[pa.Table]:
        """The located rows, with ``duration_s`` and ``sample_rate``, and with the headers' faults as reasons."""
        if self._text:
            self._text[0].check_columns(corpus.rows.column_names)
        for start in range(0, len(corpus.rows), _BATCH_ROWS):
            table = self._with_headers(corpus.locator(corpus.rows.slice(start, _BATCH_ROWS)))
            self._cover(table)
            yield table

    def coverage_lines(self) -> list[str]:
        if not self._text:
            return []
        return ["", *(self._coverage.lines() or ["The tokenizer covers every character, and no row is over a limit."])]

    def _with_headers(self, table: pa.Table) -> pa.Table:
        refs = list(map(AudioRef, *(table[name].to_pylist() for name in AUDIO_REF_COLUMNS)))
        known = refs, table["reason"].to_pylist(), table["detail"].to_pylist()
        # Threads pay only where a header takes a request or a run of ffprobe.
        slow = any(ref.location and (is_remote(ref.location) or ref.location.endswith(".m4a")) for ref in refs)
        with _quiet_decoders(), ThreadPoolExecutor(_THREADS) as pool:
            found = list((pool.map if slow else map)(self._look, *known))
        table = table.drop_columns(["reason", "detail"])
        for field, values in zip(_FOUND, zip(*found, strict=True), strict=True):
            table = table.append_column(field, pa.array(values, field.type))
        return table

    def _look(self, ref: AudioRef, reason: str | None, detail: str | None) -> _Found:
        if reason:
            return reason, detail, None, None
        try:
            header = read_header(ref)
            if self._clips and not self._clips.min_duration_s < header.duration_s < self._clips.max_duration_s:
                self._clips.cuts(ref)  # has the last word at the limits, and words the rejection
            elif not header.frames:
                raise Rejection("too_short", f"{ref.location} holds no samples")
        except Rejection as rejection:
            return rejection.reason, rejection.detail, None, None
        return None, None, header.duration_s, header.sample_rate

    def _cover(self, table: pa.Table) -> None:
        """Rows whose audio is elsewhere count too: a tokenizer can be checked before the audio is copied."""
        if not self._text:
            return
        table = with_transcripts(table)
        tokens = self._text[1].encode(table)
        columns = {"id": table["id"], "text": table["text"], **{name: tokens[name] for name in tokens.column_names}}
        if self._s3:
            counts = np.ceil(table["duration_s"].fill_null(0).to_numpy() * _S3_TOKENS_PER_S) + 1  # with the stop token
            offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
            columns["speech_tokens"] = pa.LargeListArray.from_arrays(offsets, pa.nulls(offsets[-1]))
        self._coverage.add(pa.table(columns))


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
