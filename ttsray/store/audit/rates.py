"""Transcripts that are too long or too short for their audio. Rates are compared as logarithms."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tables import Cells
from ttsray.core.tasks import Tasks
from ttsray.store.audit import medians
from ttsray.store.audit.findings import Finding, find, unchecked
from ttsray.store.audit.rows import Labels, Notes, Rows, numbered
from ttsray.store.audit.stages import unzipped

_PLAUSIBLE = np.log([4, 30])  # letters per second; a median outside this is itself a fault
_OWN_RATE_CLIPS = 5
_SPEAKER_RANGE = np.log(1.6)  # how far a speaker's usual rate can lie from the language's
_OWN_LIMITS = np.log([1.4, 2.0])
_LANGUAGE_LIMITS = np.log([1.5, 2.5])
_DEVIATIONS = 3
_SPREAD_CLIPS = 8  # among fewer, one swapped pair would set the spread


class _Known:
    """The rows of a block that have a transcript."""

    def __init__(self, scratch: Scratch, notes: Notes) -> None:
        rows = notes.read(scratch, "letters_per_s", "speaker", "language", "syllabic", "speech_s")
        self.mask = ~np.isnan(rows["letters_per_s"])
        known = Rows(rows.block, rows.table.filter(self.mask))
        self.logs, self.speech_s = np.log(known["letters_per_s"]), known["speech_s"]
        # Many corpora name no language, so the script counts too.
        self.languages = _paired(_named(pc.utf8_lower(known.table["language"])), _yes_or_no(known["syllabic"]))
        self.speakers = _paired(self.languages, _named(known.table["speaker"]))

    def for_all(self, values: np.ndarray) -> np.ndarray:
        result = np.zeros(len(self.mask), values.dtype)
        result[self.mask] = values
        return result


def ask_usual(scratch: Scratch, partitions: int, notes: Notes) -> tuple[Parts, Parts]:
    """For the median of each language, and of each speaker in a language."""
    known = _Known(scratch, notes)
    ask = functools.partial(medians.ask, scratch, notes.block.number, partitions, values=known.logs)
    return ask(known.languages), ask(known.speakers)


def compare(
    tasks: Tasks, notes: list[Notes], of_language: list[Parts], of_speaker: list[Parts]
) -> tuple[list[Notes], list[Parts]]:
    """Note how far each rate lies from the usual one. Also returns the answers on how far they commonly do."""
    if not any(len(parts.receivers) for parts in of_language):
        return notes, []
    notes, sent = unzipped(tasks, functools.partial(_note_residuals, tasks.scratch, of_language, of_speaker), notes)
    return notes, medians.answer_all(tasks, sent)


def _note_residuals(
    scratch: Scratch, of_language: Sequence[Parts], of_speaker: Sequence[Parts], notes: Notes
) -> tuple[Notes, Parts]:
    known, block = _Known(scratch, notes), notes.block.number
    usual = np.clip(medians.hear(scratch, of_language, block, known.languages.numbers).median(np.float32), *_PLAUSIBLE)
    clips, low, high = medians.hear(scratch, of_speaker, block, known.speakers.numbers)
    own = clips >= _OWN_RATE_CLIPS
    usual += own * np.clip(((low - usual) + (high - usual)) / 2, -_SPEAKER_RANGE, _SPEAKER_RANGE)

    residuals = np.abs(known.logs - usual) / _room(known.speech_s)
    groups = _paired(known.languages, _yes_or_no(own))
    columns = {"rate_ratio": np.exp(known.logs - usual).astype(np.float32), "rate_residual": residuals}
    columns |= {"rate_group": groups.numbers, "own_rate": own}
    notes = notes.add(scratch, {name: known.for_all(values) for name, values in columns.items()})
    return notes, medians.ask(scratch, block, len(of_language), groups, residuals)


def speaking_rate(scratch: Scratch, rows: Rows, spreads: Sequence[Parts]) -> Finding:
    if "rate_ratio" not in rows:
        return unchecked("speaking_rate", rows, "no transcript")
    rates, own = rows["letters_per_s"], rows["own_rate"]
    known = ~np.isnan(rates)
    middles = medians.hear(scratch, spreads, rows.block.number, rows["rate_group"][known])
    bounds = np.where(own[known], _OWN_LIMITS[:, None], _LANGUAGE_LIMITS[:, None])
    limits = np.clip(_DEVIATIONS * middles.spread() * (middles.size >= _SPREAD_CLIPS), *bounds)

    flagged, factors = known.copy(), np.ones(len(rows))
    flagged[known] = rows["rate_residual"][known] > limits
    factors[known] = np.exp(limits * _room(rows["speech_s"][known]))
    by_speaker = own & rows.table["speaker"].is_valid().to_numpy()
    ratios = np.where(known, rows["rate_ratio"], 1)

    def describe(row: int) -> str:
        usual, is_long = rates[row] / ratios[row], ratios[row] > 1
        return (
            f"The transcript looks too {'long' if is_long else 'short'}: {rates[row]:.1f} letters a second, and the "
            f"limit is {usual * factors[row] if is_long else usual / factors[row]:.1f}. "
            f"{usual:.1f} is usual for this {'speaker' if by_speaker[row] else 'language'}."
        )

    return find("speaking_rate", flagged, np.maximum(ratios, 1 / ratios), describe, skipped={"no transcript": ~known})


def _room(speech_s: np.ndarray) -> np.ndarray:
    """One pause or one long word moves a short clip's rate more."""
    return np.sqrt(1 + 0.5 / speech_s)


def _named(names: Cells) -> Labels:
    """Under names that are never null, and that cannot run into each other when joined."""
    labels = numbered(names)
    lengths = pc.binary_length(labels.names).cast(pa.large_string())
    return Labels(_joined(lengths, labels.names).fill_null("-"), labels.numbers)


def _yes_or_no(values: np.ndarray) -> Labels:
    return Labels(pa.array(["no", "yes"], pa.large_string()), values.astype(np.int32))


def _paired(first: Labels, second: Labels) -> Labels:
    pairs = numbered(pa.array(first.numbers.astype(np.int64) * len(second.names) + second.numbers))
    left, right = np.divmod(pairs.names.to_numpy(), max(len(second.names), 1))
    return Labels(_joined(first.names.take(left), second.names.take(right)), pairs.numbers)


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(first, second, pa.scalar(" ", pa.large_string()))
