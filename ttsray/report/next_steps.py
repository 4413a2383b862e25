"""The page's "What next": commands for this dataset that run as they are printed, from any folder."""

import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.tables import with_null_columns
from ttsray.core.wording import counted
from ttsray.report.rejected import rejected_batches
from ttsray.sources.recordings import LONG_ROW_S
from ttsray.store.audit import Audit
from ttsray.store.audit.checks import NOT_RECOGNISED, UNMEASURED
from ttsray.store.audit.findings import FLAGS, WRONG_FLAGS
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import WRONG

_READING = ("format", "columns", "audio_root", "replace_prefix", "encoding")
_MISREAD = {"malformed_row", "empty_text", "duplicate_id", "audio_missing"}
_LONGEST_COMMAND = 2000
_SHORTEST_USEFUL_S = 0.3
_REJECTED = pa.schema({"reason": pa.string(), "detail": pa.string(), "duration_s": pa.float64()})
_LOGPROB = r"log-probability of (-[0-9.]+) a token$"


class NextStep(NamedTuple):
    purpose: str
    command: str
    language: str = "sh"


def next_steps(dataset: StoredDataset, audit: Audit, flagged_rows: int) -> list[NextStep]:
    out, steps = dataset.location, []
    if dataset.info.command is None:
        purpose = "This dataset does not store its sources. This prints the command to run once, before any update:"
        steps.append(NextStep(purpose, _update(out)))
    steps += _for_rejected(dataset, audit.database)
    purpose = f"Listen to the clips{', the flagged ones first' if flagged_rows else ''}, and correct or drop them:"
    steps.append(NextStep(purpose, shlex.join(["ttsray", "review", out])))
    steps.append(NextStep("Apply the corrections, and take in the rows that you mended or added:", _update(out)))
    if NOT_RECOGNISED in audit.skipped["wrong_transcript"]:
        purpose = "Check the transcripts against the audio. This downloads Whisper, and runs it on every clip:"
        steps.append(NextStep(purpose, f"{_update(out)} --check-transcripts"))
    if UNMEASURED in audit.skipped["noisy"]:
        purpose = "Check for noise and low bandwidth. This reads the audio again, and runs no model:"
        steps.append(NextStep(purpose, _update(out, "acoustics.kind=acoustics")))
    steps += _for_training(dataset, _flags_to_leave_out(dataset, audit))
    return [step for step in steps if len(step.command) <= _LONGEST_COMMAND]


def _for_rejected(dataset: StoredDataset, database: Database) -> Iterator[NextStep]:
    """A new limit is taken from the rejected rows, so that it brings back as many as it says."""
    out, info = dataset.location, dataset.info
    rejected, limits = info.counts.rejected_by_reason, info.recipe.get("limits") or {}
    if info.command and _MISREAD & rejected.keys():
        command = _on_sources(info.command, "check", "recipe", "settings", "models")
        yield NextStep("See how the sources are read, with no model run:", command)
    database.load("rejected", _REJECTED, _rejected_rows(dataset))
    # Where recordings are cut, another limit moves every cut, and may lose more than it gains.
    if (info.recipe.get("audio") or {}).get("kind") == "clips":
        yield from _for_lengths(dataset, database)
    for reason, key, why in (
        ("unknown_characters", "reject_lost", "whose characters the tokenizer loses"),
        ("too_many_tokens", "reject_over", "that the trainer would cut"),
    ):
        if reason in rejected and limits.get(key):
            purpose = f"Keep {counted(rejected[reason], 'clip')} {why} in the dataset, flagged, to correct them:"
            yield NextStep(purpose, _update(out, f"limits.{key}=false"))
    if "text_mismatch" in rejected and info.settings_of("text").get("keep_unmatched") is False:
        clips = counted(rejected["text_mismatch"], "clip")
        setting = f"{info.section_of('text')}.keep_unmatched=true"
        yield NextStep(f"Regain {clips} that the text lacks, with the words that were heard:", _update(out, setting))
    if "min_logprob" in info.settings_of("asr_repetition"):
        logprob = "try_cast(regexp_extract(detail, $pattern, 1) AS DOUBLE)"
        query = f"SELECT count({logprob}), min({logprob}) FROM rejected WHERE reason = 'low_confidence'"
        ((count, least),) = database.rows(query, pattern=_LOGPROB)
        if count:  # the detail is rounded, and a later step may still find that the text lacks them
            setting = f"{info.section_of('asr_repetition')}.min_logprob={least - 0.01:.2f}"
            purpose = f"Regain up to {counted(count, 'clip')} that the recogniser was less sure of, to proofread:"
            yield NextStep(purpose, _update(out, setting))


def _for_lengths(dataset: StoredDataset, database: Database) -> Iterator[NextStep]:
    out, audio = dataset.location, dataset.info.recipe["audio"]

    def lengths(reason: str, low_s: float, high_s: float) -> tuple[Any, ...]:
        """The count, the shortest and the longest. A step may give these reasons too, for a limit of its own."""
        query = """
            SELECT count(*), min(duration_s), max(duration_s) FROM rejected
            WHERE reason = $reason AND contains(detail, '_duration_s is') AND duration_s >= $low AND duration_s <= $high
        """
        return database.rows(query, reason=reason, low=low_s, high=high_s)[0]

    count, shortest_s, _ = lengths("too_short", _SHORTEST_USEFUL_S, audio.get("min_duration_s", 0))
    if count:
        limit = f"{math.floor(10 * shortest_s) / 10:g}"
        yield NextStep(
            f"Regain {counted(count, 'clip')}, down to {limit} s:", _update(out, f"audio.min_duration_s={limit}")
        )
    count, _, longest_s = lengths("too_long", audio.get("max_duration_s", 0), LONG_ROW_S)
    if count:
        limit = f"{math.ceil(10 * longest_s) / 10:g}"
        yield NextStep(
            f"Regain {counted(count, 'clip')} of up to {limit} s:", _update(out, f"audio.max_duration_s={limit}")
        )
    count, _, _ = lengths("too_long", math.nextafter(LONG_ROW_S, math.inf), math.inf)
    if count and dataset.info.command:
        command = f"{_on_sources(dataset.info.command, 'transcribe')} --out {shlex.quote(f'{out}-clips')}"
        yield NextStep("Cut the long recordings into transcribed clips, as a new dataset:", command)


def _rejected_rows(dataset: StoredDataset) -> Iterator[pa.Table]:
    for batch in rejected_batches(dataset, _REJECTED.names):
        yield with_null_columns(pa.table(batch), _REJECTED)  # earlier releases did not note the duration


def _flags_to_leave_out(dataset: StoredDataset, audit: Audit) -> list[str]:
    """Never ``all`` or ``unknown_chars``, which would also lose the clips whose tokens lack only punctuation."""
    found = [flag for flag in FLAGS if audit.counts[flag]]
    wrong = [WRONG] if WRONG_FLAGS.keys() & found else []
    query = "SELECT count(DISTINCT row_index) FROM findings WHERE flag != $flag"
    leaves_no_clip = audit.database.value(query, flag=FLAGS.index("unknown_chars")) == dataset.info.counts.rows_kept
    return wrong if leaves_no_clip else wrong + [flag for flag in found if flag not in WRONG_FLAGS]


def _for_training(dataset: StoredDataset, flags: list[str]) -> Iterator[NextStep]:
    out = dataset.location
    clips = "the good clips" if flags else "the clips"
    if dataset.length_column:
        arguments = f"{out!r}, without_flags={flags!r}" if flags else repr(out)
        code = f"from ttsray.train import SpeechDataset\ndata = SpeechDataset({arguments})"
        yield NextStep(f"Load {clips} in Python:", code, "python")
    elif dataset.info.section_of("text"):
        command = shlex.join(["ttsray", "prepare", out, "--out", f"{out}-mimi", "--recipe", "mimi"])
        yield NextStep("Make tokens of the clips, as a new dataset. Other recipes serve other models:", command)
    to = f"{out.rsplit('/', 1)[-1] if storage.is_remote(out) else out}-wavs"
    words = ["ttsray", "export", out, "--layout", "audiofolder", "--to", to]
    if flags:
        words += ["--without-flags", ",".join(flags)]
    yield NextStep(f"Write {clips} as WAV files. Other layouts give a trainer's own files:", shlex.join(words))


def _update(out: str, setting: str | None = None) -> str:
    return shlex.join(["ttsray", "update", out, *(["--set", setting] if setting else [])])


def _on_sources(stored: Mapping[str, Any], name: str, *options: str) -> str:
    """A command that reads the sources as the stored one did, and has these of its other options."""
    words = ["ttsray", name, *stored["sources"]]
    for option in (*_READING, *options):
        values = stored.get(option) or []
        for value in values if isinstance(values, list) else [values]:
            if (option, value) != ("encoding", "utf-8"):
                words += ["--set" if option == "settings" else f"--{option.replace('_', '-')}", value]
    return (f"cd {shlex.quote(stored['folder'])} && " if stored.get("folder") else "") + shlex.join(words)
