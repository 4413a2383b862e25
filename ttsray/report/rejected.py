"""Each reason for a rejection, with a few of its rows and what the user can do about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ttsray.core import storage
from ttsray.core.rows import DROPPED
from ttsray.report.excerpts import Excerpts, in_turn
from ttsray.store.dataset import StoredDataset

_REASONS = 40
_EXAMPLES = 3
_SPANS_PLAYED = 24

_ADVICE = {
    "malformed_row": "Mend that line of the source.",
    "empty_text": "Add the transcripts to the source.",
    "duplicate_id": "Give each row its own id. The first row with that id was kept.",
    "audio_missing": "Put the files where the source says, or correct its paths.",
    "audio_empty audio_unreadable not_finite": "Copy or convert the files again.",
    "audio_command unsupported_audio": "Write the audio to files, and name those in the source.",
    "no_sound_track silent no_speech": "If there should be speech, check that the source names the right file.",
    "channels_cancel no_such_channel": "Name a channel that the file has in the source, counting from 0.",
    "span_past_end": "Correct the times in the source. They are in seconds.",
    "too_short": "Leave them out, or lower the limit.",
    "too_long": "Cut them into clips, or raise the limit.",
    "too_loud": "Lower the level of the files.",
    "codes_missing codes_malformed": "Write the file of codes beside each clip again.",
    "unknown_characters": "Correct the text, or extend the tokenizer.",
    "too_many_tokens": "Cut them shorter, or raise the limit if the trainer allows.",
    "read_error": "The next update tries them again.",
    "out_of_memory": "The next update tries them again. Fewer actors leave each more memory.",
    "worker_crash": "Convert the files again: a changed file is tried again.",
    "audio_changed": "The source is a dataset whose recordings have changed. Update it, and then this one.",
    "wrong_transcript": "The source is a dataset that flags them. Correct them there with ttsray review.",
    "unwritten_speech": "Their text lacks fillers or false starts. Type all that is said, with ttsray review.",
    "text_too_long": "Give each clip only the words that are said in it.",
    "dropped": "To bring one back, keep it in ttsray review, or clear its drop cell in the corrections file.",
    "text_mismatch": "If the book or subtitles are wrong there, correct them.",
    "two_voices no_pause": "No clean cut was found. To keep one all the same, let it in with ttsray review.",
    "low_confidence invented_text repeated_text no_words": "If it is speech, try a larger model or name the language.",
    "other_language": "To keep a second language, name none. If it is misheard, correct the clip's language.",
    "no_language unknown_language": "Give the rows a language that the recipe knows.",
}
_ADVICE_BY_REASON = {reason: advice for reasons, advice in _ADVICE.items() for reason in reasons.split()}


@dataclass(frozen=True)
class Reason:
    name: str
    advice: str
    examples: list[dict[str, Any]]
    """The first rows. A span of a recording may have a ``sound``."""


def load_reasons(dataset: StoredDataset, excerpts: Excerpts) -> list[Reason]:
    """The commonest first."""
    counts = dataset.info.counts.rejected_by_reason
    firsts: dict[str, list[dict[str, Any]]] = {
        name: [] for name in sorted(counts, key=lambda name: (-counts[name], name))[:_REASONS]
    }
    for batch in rejected_batches(dataset):
        lacking = {name: rows for name, rows in firsts.items() if len(rows) < min(_EXAMPLES, counts[name])}
        if not lacking:
            break
        for name, rows in lacking.items():
            places = pc.indices_nonzero(pc.equal(batch["reason"], name))
            rows += batch.take(places[: _EXAMPLES - len(rows)]).to_pylist()
    spans = list(filter(_may_be_played, in_turn(firsts.values())))[:_SPANS_PLAYED]
    for row, sound in zip(spans, excerpts.of_rows(spans), strict=True):
        row["sound"] = excerpts.fitted(sound)
    unknown = "A step of the recipe gave this reason. Mend the rows, or change that step."
    return [Reason(name, _ADVICE_BY_REASON.get(name, unknown), rows) for name, rows in firsts.items() if rows]


def _may_be_played(row: dict[str, Any]) -> bool:
    """The page gets passed on, and a clip may have been dropped so that nobody hears it."""
    is_span = "recording" in row and (row.get("end_s") or 0) > (row.get("start_s") or 0)
    return is_span and row["reason"] != DROPPED


def rejected_batches(dataset: StoredDataset, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    if dataset.info.counts.rows_rejected:
        with storage.open_file(dataset.check(dataset.info.rejected)) as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            yield from parquet.iter_batches(columns=columns)
