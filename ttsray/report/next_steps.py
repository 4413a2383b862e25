"""The page's "What next": commands for this dataset that run as they are printed, from any folder."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ttsray.core import storage
from ttsray.report.rejected import Reason
from ttsray.sources.recordings import LONG_ROW_S
from ttsray.store.audit import Audit
from ttsray.store.audit.checks import NOT_RECOGNISED, UNMEASURED
from ttsray.store.dataset import StoredDataset

_READING = ("format", "columns", "audio_root", "replace_prefix", "encoding")
_MISREAD = {"malformed_row", "empty_text", "duplicate_id", "audio_missing"}
_LONGEST_COMMAND = 2000
_LEAST_HALVED_S = 0.6


class NextStep(NamedTuple):
    purpose: str
    command: str
    language: str = "sh"


def next_steps(dataset: StoredDataset, audit: Audit, reasons: Sequence[Reason], flagged_rows: int) -> list[NextStep]:
    out, steps = dataset.location, []
    if dataset.info.command is None:
        purpose = "This dataset does not store its sources. This prints the command to run once, before any update:"
        steps.append(NextStep(purpose, _update(out)))
    steps += _for_rejected(dataset, {reason.name: reason.examples[0]["detail"] or "" for reason in reasons})
    purpose = f"Listen to the clips{', the flagged ones first' if flagged_rows else ''}, and correct or drop them:"
    steps.append(NextStep(purpose, shlex.join(["ttsray", "review", out])))
    steps.append(NextStep("Apply the corrections, and take in the rows that you mended or added:", _update(out)))
    if NOT_RECOGNISED in audit.skipped["wrong_transcript"]:
        purpose = "Check the transcripts against the audio. This downloads Whisper, and runs it on every clip:"
        steps.append(NextStep(purpose, f"{_update(out)} --check-transcripts"))
    if UNMEASURED in audit.skipped["noisy"]:
        purpose = "Check for noise and low bandwidth. This reads the audio again, and runs no model:"
        steps.append(NextStep(purpose, _update(out, "acoustics.kind=acoustics")))
    steps += _for_training(dataset, 0 < flagged_rows < dataset.info.counts.rows_kept)
    return [step for step in steps if len(step.command) <= _LONGEST_COMMAND]


def _for_rejected(dataset: StoredDataset, details: Mapping[str, str]) -> Iterator[NextStep]:
    """``details`` has an example for each reason. It names the setting, if one was the cause."""
    out, info = dataset.location, dataset.info
    audio, limits = (info.recipe.get(section) or {} for section in ("audio", "limits"))
    if info.command and _MISREAD & details.keys():
        command = _on_sources(info.command, "check", "recipe", "settings", "models")
        yield NextStep("See how the sources are read, with no model run:", command)
    if "audio.min_duration_s" in details.get("too_short", "") and audio.get("min_duration_s", 0) >= _LEAST_HALVED_S:
        seconds = audio["min_duration_s"] / 2
        yield NextStep(f"Keep clips down to {seconds:g} s:", _update(out, f"audio.min_duration_s={seconds:g}"))
    if "audio.max_duration_s" in details.get("too_long", "") and (seconds := audio.get("max_duration_s")):
        if seconds < LONG_ROW_S:
            setting = f"audio.max_duration_s={2 * seconds:g}"
            yield NextStep(f"Keep clips of up to {2 * seconds:g} s:", _update(out, setting))
        elif info.command:
            command = f"{_on_sources(info.command, 'transcribe')} --out {shlex.quote(f'{out}-clips')}"
            yield NextStep("Cut the long recordings into transcribed clips, as a new dataset:", command)
    for reason, key, purpose in (
        ("unknown_characters", "reject_lost", "Keep the rows whose characters the tokenizer loses:"),
        ("too_many_tokens", "reject_over", "Keep the rows that the trainer would cut:"),
    ):
        if reason in details and limits.get(key):
            yield NextStep(purpose, _update(out, f"limits.{key}=false"))
    if "text_mismatch" in details and "keep_unmatched" in info.settings_of("text"):
        setting = f"{info.section_of('text')}.keep_unmatched=true"
        yield NextStep("Keep the clips that their text lacks, with the words that were heard:", _update(out, setting))
    if "low_confidence" in details and (least := info.settings_of("asr_repetition").get("min_logprob")):
        setting = f"{info.section_of('asr_repetition')}.min_logprob={1.5 * least:g}"
        yield NextStep("Keep clips that the recogniser was less sure of, to proofread them:", _update(out, setting))


def _for_training(dataset: StoredDataset, leave_out: bool) -> Iterator[NextStep]:
    out, clips = dataset.location, "the clips with no flag" if leave_out else "the clips"
    if dataset.length_column:
        arguments = f"{out!r}, without_flags='all'" if leave_out else repr(out)
        code = f"from ttsray.train import SpeechDataset\ndata = SpeechDataset({arguments})"
        yield NextStep(f"Load {clips} in Python:", code, "python")
    elif dataset.info.section_of("text"):
        command = shlex.join(["ttsray", "prepare", out, "--out", f"{out}-mimi", "--recipe", "mimi"])
        yield NextStep("Make tokens of the clips, as a new dataset. Other recipes serve other models:", command)
    to = f"{out.rsplit('/', 1)[-1] if storage.is_remote(out) else out}-wavs"
    words = ["ttsray", "export", out, "--layout", "audiofolder", "--to", to, *["--without-flags", "all"] * leave_out]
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
