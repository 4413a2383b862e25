"""Transcripts that are too long or too short for their audio. Rates are compared as logarithms."""

from collections.abc import Iterator

import numpy as np

from ttsray.core.database import Database
from ttsray.store.audit.findings import Finding, find
from ttsray.store.audit.rows import AuditRows, stream_rows

_PLAUSIBLE = np.log([4, 30])  # letters per second; a median outside this is itself a fault
_OWN_RATE_CLIPS = 5
_SPEAKER_RANGE = np.log(1.6)  # how far a speaker's usual rate can lie from the language's
_OWN_LIMITS = np.log([1.4, 2.0])
_LANGUAGE_LIMITS = np.log([1.5, 2.5])
_DEVIATIONS = 3
_LEAST_SPOKEN_SHARE = 0.5
_SPREAD_CLIPS = 8  # among fewer, one swapped pair would set the spread
MEDIAN_TO_DEVIATION = 1.4826  # gives a standard deviation that outliers do not move

# Many corpora name no language, so the script counts too. A null label is a group like any other.
_LANGUAGE_RATES = """
    SELECT language, syllabic, least(greatest(median(log_rate::DOUBLE)::FLOAT::DOUBLE, $least), $most) AS rate
    FROM clips WHERE NOT isnan(letters_per_s) GROUP BY language, syllabic
"""
# A median's groups do not spill well, so only the speakers that have enough clips get one.
_FREQUENT_SPEAKERS = """
    SELECT language, syllabic, speaker
    FROM clips WHERE NOT isnan(letters_per_s) GROUP BY language, syllabic, speaker HAVING count(*) >= $clips
"""
_SPEAKER_RATES = """
    SELECT language, syllabic, speaker, median(log_rate::DOUBLE) AS rate
    FROM clips c SEMI JOIN frequent_speakers f
        ON c.language IS NOT DISTINCT FROM f.language AND c.syllabic = f.syllabic
        AND c.speaker IS NOT DISTINCT FROM f.speaker
    WHERE NOT isnan(letters_per_s) GROUP BY language, syllabic, speaker
"""
# One pause or one long word moves a short clip's rate more, so it gets more room.
_RESIDUALS = """
    SELECT row_index, id, letters_per_s, spoken_share, c.language, c.syllabic, c.speaker IS NOT NULL AS is_labelled,
        s.rate IS NOT NULL AS has_own_rate,
        l.rate + if(has_own_rate, least(greatest(s.rate - l.rate, -$range), $range), 0) AS usual,
        log_rate::DOUBLE - usual AS log_ratio,
        sqrt(1 + 0.5::FLOAT / speech_s)::FLOAT AS room,
        abs(log_ratio) / room AS residual
    FROM clips c
    LEFT JOIN language_rates l ON c.language IS NOT DISTINCT FROM l.language AND c.syllabic = l.syllabic
    LEFT JOIN speaker_rates s ON c.language IS NOT DISTINCT FROM s.language AND c.syllabic = s.syllabic
        AND c.speaker IS NOT DISTINCT FROM s.speaker
"""
_SPREADS = """
    SELECT language, syllabic, has_own_rate, if(count(*) >= $clips, median(residual), 0) AS median_residual
    FROM residuals WHERE NOT isnan(letters_per_s) GROUP BY language, syllabic, has_own_rate
"""
_COMPARED = """
    SELECT r.*, median_residual
    FROM residuals r LEFT JOIN spreads s
        ON r.language IS NOT DISTINCT FROM s.language AND r.syllabic = s.syllabic AND r.has_own_rate = s.has_own_rate
"""


def check_rates(database: Database) -> Iterator[Finding]:
    least, most = _PLAUSIBLE.tolist()
    database.create("language_rates", _LANGUAGE_RATES, least=least, most=most)
    database.create("frequent_speakers", _FREQUENT_SPEAKERS, clips=_OWN_RATE_CLIPS)
    database.create("speaker_rates", _SPEAKER_RATES)
    database.create("residuals", _RESIDUALS, range=float(_SPEAKER_RANGE))
    database.create("spreads", _SPREADS, clips=_SPREAD_CLIPS)
    yield from map(_speaking_rate, stream_rows(database, _COMPARED))


def _speaking_rate(rows: AuditRows) -> Finding:
    rates = rows["letters_per_s"]
    deviations = MEDIAN_TO_DEVIATION * rows["median_residual"]
    bounds = np.where(rows["has_own_rate"], _OWN_LIMITS[:, None], _LANGUAGE_LIMITS[:, None])
    limits = np.clip(_DEVIATIONS * deviations, *bounds)
    factors = np.exp(limits * rows["room"])
    ratios = np.exp(rows["log_ratio"]).astype(np.float32)
    by_speaker = rows["has_own_rate"] & rows["is_labelled"]

    def describe(row: int) -> str:
        usual = rates[row] / ratios[row]
        is_long = ratios[row] > 1
        limit = usual * factors[row] if is_long else usual / factors[row]
        return (
            f"The transcript looks too {'long' if is_long else 'short'}: {rates[row]:.1f} letters a second, and the "
            f"limit is {limit:.1f}. {usual:.1f} is usual for this {'speaker' if by_speaker[row] else 'language'}."
        )

    scores = np.maximum(ratios, 1 / ratios)
    flagged, share = rows["residual"] > limits, rows["spoken_share"]
    # Beside a loud noise, speech may have been measured as pause: in a clip of few words, or by an earlier release.
    in_doubt = flagged & (ratios > 1) & (share < _LEAST_SPOKEN_SHARE) & (ratios * share < factors)
    skipped = {"no transcript": np.isnan(rates), "mostly pause, or speech beside a loud noise": in_doubt}
    return find("speaking_rate", rows, flagged, scores, describe, skipped)
