"""The kind ``match``: a clip's text is the wording of its book or subtitles, or else what was heard."""

import functools
import posixpath
from collections.abc import Callable

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.core.rows import READ_ERROR, SCRIPT
from ttsray.steps.matching.books import read_book
from ttsray.steps.matching.finding import HeardClip, find
from ttsray.steps.matching.index import WordIndex
from ttsray.steps.matching.subtitles import parse_cues, read_subtitles
from ttsray.steps.step import Batch, Files, Run, Step
from ttsray.text.chinese import in_script, with_script
from ttsray.text.files import CLIP_START, TEXT_FILE, TEXT_STAMP, Cue, encoding_in, has_cues, read_text_file

_READS = ("asr_text", "asr_language", SCRIPT, CLIP_START, "duration_s", TEXT_FILE, TEXT_STAMP, "source_text")
_COLUMNS = [
    Column("text", "string"),
    Column("text_source", "string"),
    Column("cer", "float32", role="measure"),
    Column("cue_speaker", "string"),
]
_INDEXES_KEPT = 3  # clips come in the order of their recordings

_Row = tuple[str, str, float | None, str | None]


class Match(Step):
    kind: str = "match"
    max_cer: float = Field(0.3, ge=0, le=1)
    keep_unmatched: bool = False
    """Whether a clip that its text lacks stays, with what was heard."""

    version = 3

    def inputs(self) -> list[str]:
        return list(_READS)

    def outputs(self) -> list[Column]:
        return _COLUMNS

    def load(self, files: Files, device: str) -> Run:
        indexed = functools.lru_cache(_INDEXES_KEPT)(_indexed)

        def run(batch: Batch) -> Batch:
            rows = [self._row(indexed, *inputs) for inputs in zip(*(batch[name] for name in _READS), strict=True)]
            return {
                column.name: [row if isinstance(row, Rejection) else row[at] for row in rows]
                for at, column in enumerate(_COLUMNS)
            }

        return run

    def _row(
        self,
        indexed: Callable[..., tuple[WordIndex, str]],
        heard: str | None,
        language: str | None,
        script: str | None,
        start_s: float,
        duration_s: float,
        file: str | None,
        stamp: str | None,
        transcript: str | None,
    ) -> _Row | Rejection:
        heard = heard or ""
        in_one_script = in_script(heard, with_script(language, script))  # Whisper writes Chinese in either
        as_heard = (in_one_script, "asr", None, None) if heard else Rejection("no_words", "no words were heard")
        if not (file or transcript):
            return as_heard
        try:
            index, source = indexed(file, stamp, transcript, language)
        except Rejection as rejection:
            return rejection.with_traceback(None)
        clip = HeardClip(heard, language, start_s, duration_s)
        name = posixpath.basename(file or "its transcript")
        text, cer, speakers, has_turn, fault = find(index, clip, self.max_cer)
        if fault and not self.keep_unmatched:
            has = f'"{text}": {fault}' if text else fault
            return Rejection("text_mismatch", f'Whisper heard "{heard}", and {name} has {has}')
        if len(speakers) > 1:
            return Rejection("two_voices", f'the subtitles give "{text}" to {" and ".join(speakers)}')
        if has_turn:
            return Rejection("two_voices", f'{name} marks a change of speaker within "{text}"')
        if fault:
            return as_heard
        return text, source, cer, speakers[0] if speakers else None


def _indexed(file: str | None, stamp: str, transcript: str, language: str | None) -> tuple[WordIndex, str]:
    written = _content(file, stamp) if file else transcript
    if isinstance(written, str) and not has_cues(file or "", written):
        return WordIndex(read_book(written), language), "book"
    cues = list(parse_cues(written)) if isinstance(written, str) else written
    return WordIndex(read_subtitles(cues), language), "subtitles"


def _content(file: str, stamp: str) -> str | list[Cue]:
    """The file was sound when the sources were read, so no fault that shows now says anything lasting of a clip."""
    try:
        found = read_text_file(file, encoding_in(stamp))
    except Rejection as rejection:
        raise Rejection(READ_ERROR, rejection.detail) from None
    if found.stamp != stamp:
        raise Rejection(READ_ERROR, f"{file} changed during the run")
    return found.content
