"""Transcripts that are too long or too short for their audio. Rates are compared as logarithms."""

import numpy as np

from ttsray.report.findings import Finding, find
from ttsray.report.groups import medians, spreads
from ttsray.report.rows import Rows

_PLAUSIBLE = np.log([4, 30])  # letters per second; a median outside this is itself a fault
_OWN_RATE_CLIPS = 5
_SPEAKER_RANGE = np.log(1.6)  # how far a speaker's usual rate can lie from the language's
_OWN_LIMITS = np.log([1.4, 2.0])
_LANGUAGE_LIMITS = np.log([1.5, 2.5])
_DEVIATIONS = 3
_SPREAD_CLIPS = 8  # among fewer, one swapped pair would set the spread


def letters_per_s(rows: Rows) -> np.ndarray:
    """NaN for rows with no transcript."""
    letters = rows.values.get("letters", np.full(len(rows), np.nan))
    return np.maximum(letters, 1) / rows.values.get("speaking_s", rows.speech_s)


def speaking_rate(rows: Rows) -> Finding | None:
    rates = letters_per_s(rows)
    known = ~np.isnan(rates)
    if not known.any():
        return None
    logs = np.log(rates[known])
    # Many corpora name no language, so the script counts too.
    language = (rows.languages * 2 + rows.values["syllabic"])[known]
    languages = language.max() + 1
    pairs, speaker, clips = np.unique(
        rows.speakers.numbers[known].astype(np.int64) * languages + language, return_inverse=True, return_counts=True
    )
    labelled = rows.speakers.names.is_valid().to_numpy(zero_copy_only=False)[pairs // languages]
    own = (clips >= _OWN_RATE_CLIPS)[speaker]

    usual = np.clip(medians(logs, language, languages), *_PLAUSIBLE)[language]
    usual += own * np.clip(medians(logs - usual, speaker, len(pairs)), -_SPEAKER_RANGE, _SPEAKER_RANGE)[speaker]

    # One pause or one long word moves a short clip's rate more.
    residuals = (logs - usual) / np.sqrt(1 + 0.5 / rows.speech_s[known])
    limits = np.empty(len(logs))
    for group, bounds in ((own, _OWN_LIMITS), (~own, _LANGUAGE_LIMITS)):
        spread = spreads(residuals[group], language[group], languages)
        spread *= np.bincount(language[group], minlength=languages) >= _SPREAD_CLIPS
        limits[group] = np.clip(_DEVIATIONS * spread, *bounds)[language[group]]

    flagged, by_speaker = np.zeros((2, len(rows)), bool)
    flagged[known], by_speaker[known] = np.abs(residuals) > limits, own & labelled[speaker]
    ratios = np.ones(len(rows), np.float32)
    ratios[known] = np.exp(logs - usual)

    def describe(row: int) -> str:
        return (
            f"The transcript looks too {'long' if ratios[row] > 1 else 'short'}: {rates[row]:.1f} letters a second, "
            f"where {rates[row] / ratios[row]:.1f} is usual for this {'speaker' if by_speaker[row] else 'language'}."
        )

    return find("speaking_rate", flagged, np.maximum(ratios, 1 / ratios), describe)
