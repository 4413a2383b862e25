"""Clips under the wrong speaker, and one voice under two labels, from the cosine similarity of speaker embeddings.

Speakers are ranked by their number of clear clips, and go by that ``rank`` here. Embeddings never enter the database:
they are read a shard at a time, and only each speaker's sum is kept.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.store.audit import checks
from ttsray.store.audit.findings import Finding, find, speaker_name, unchecked
from ttsray.store.audit.rates import MEDIAN_TO_DEVIATION
from ttsray.store.audit.rows import MIN_SPEECH_S, SNR, AuditRows, stream_rows
from ttsray.store.dataset import Shard, StoredDataset
from ttsray.store.row_order import fetch, with_places

MAX_SPEAKERS = 100_000
"""The speakers with the most clips are checked."""
MAX_COMPARED = 5_000
"""Of those, the speakers that a clip or a label can be said to resemble."""

_SHORTNESS_S = 0.2  # a clip of d seconds falls about 0.2 / d short of its speaker's mean
_FEW_CLIPS = 0.1  # the mean of n clips falls about sqrt(n / (n + 0.1)) short of the true mean
_MARGIN = 0.05
_RESEMBLES = 0.8
_STRANGER_DROP = 0.15
_DEVIATIONS = 4
_TYPICAL_CLIPS = 5
_SAME_VOICE = 0.96
_SAME_VOICE_CLIPS = 3
_HISSING_DB = 30  # with less over its noise, a clip may lie far from its speaker's cleaner ones
_CHUNK_ROWS = 1024

_JUDGED_SCHEMA = pa.schema(
    {
        "shard": "int32",
        "row_index": "int64",
        "rank": "int32",
        "speech_s": "float32",
        "own": "float32",  # the similarity to the speaker's other clips, or NaN if there are none
        "shortfall": "float32",  # how much less that is than the clip's length explains
        "nearest": "int32",  # the most similar other speaker
        "other": "float32",  # the similarity to that one, or NaN if the clip was not compared
        "misfit": "bool",  # whether it fits that one better
    }
)

_RANKS = """
    SELECT speaker, first_row, row_number() OVER (ORDER BY clear_clips DESC, first_row) - 1 AS rank
    FROM speakers WHERE speaker IS NOT NULL AND clear_clips > 0 QUALIFY rank < $limit
"""
_RANKED_CLIPS = "SELECT clips.*, coalesce(rank, -1) AS rank FROM clips LEFT JOIN ranks USING (speaker)"
_UNJUDGED = """
    SELECT shard, row_index, rank, speech_s, 'NaN'::FLOAT AS own, false AS misfit
    FROM ranked_clips WHERE is_clear AND rank >= 0
"""
# The excess is how much further a clip lies from its speaker than is usual for that speaker.
_USUAL_SHORTFALLS = """
    SELECT rank, greatest(median(shortfall::DOUBLE)::FLOAT, 0) AS usual
    FROM judged SEMI JOIN typical_speakers USING (rank) WHERE NOT isnan(own) GROUP BY rank
"""
_EXCESSES = """
    SELECT judged.*, shortfall - coalesce(usual, 0) AS excess, usual IS NOT NULL AND NOT isnan(own) AS sets_spread
    FROM judged LEFT JOIN usual_shortfalls USING (rank)
"""
_MEDIAN_EXCESS = "SELECT coalesce(median(abs(excess)::DOUBLE)::FLOAT, 0) FROM judged WHERE sets_spread"
_MOST_TYPICAL = "SELECT arg_min(row_index, (-own, row_index)) AS row_index FROM judged GROUP BY rank"
_EXAMPLES = "SELECT row_index, id FROM ranked_clips SEMI JOIN most_typical USING (row_index) ORDER BY rank"
_JUDGED_CLIPS = """
    SELECT ranked_clips.*, own, other, excess, coalesce(nearest, 0) AS nearest, coalesce(misfit, false) AS misfit
    FROM ranked_clips LEFT JOIN judged USING (row_index)
"""


def voice_column(dataset: StoredDataset) -> str | None:
    return next((name for name, column in dataset.columns.items() if column.role == "voice"), None)


def embeddings(
    dataset: StoredDataset, shards: list[Shard], rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The given rows' numbers in these shards and their embeddings at unit length, a chunk at a time."""
    for numbers, table in fetch(dataset, shards, rows, [str(voice_column(dataset))]):
        values = table.column(0).combine_chunks().flatten().to_numpy()
        vectors = np.asarray(values.reshape(len(table), -1), np.float32)
        for start in range(0, len(table), _CHUNK_ROWS):
            chunk = vectors[start : start + _CHUNK_ROWS]
            finite = chunk if np.isfinite(chunk).all() else np.nan_to_num(chunk)
            yield numbers[start : start + _CHUNK_ROWS], _unit(finite)


def check_voices(dataset: StoredDataset, database: Database) -> Iterator[Finding]:
    has_voices = voice_column(dataset) is not None
    speaker_count = database.create("ranks", _RANKS, limit=MAX_SPEAKERS) if has_voices else 0
    if not speaker_count:
        for rows in stream_rows(database, "SELECT speaker, speech_s, is_clear FROM clips"):
            for flag in ("wrong_speaker", "same_voice"):
                first = _unclear(rows) if has_voices else {}
                yield unchecked(flag, rows, "the recipe makes no speaker embeddings", first)
        return

    database.create("ranked_clips", _RANKED_CLIPS)
    sums, clip_counts = _judge_clips(dataset, database, speaker_count)
    database.add("typical_speakers", pa.table({"rank": np.flatnonzero(clip_counts >= _TYPICAL_CLIPS)}))
    database.create("usual_shortfalls", _USUAL_SHORTFALLS)
    database.create("judged", _EXCESSES)
    deviation = MEDIAN_TO_DEVIATION * np.float64(database.value(_MEDIAN_EXCESS))
    most_excess = max(_STRANGER_DROP, _DEVIATIONS * deviation)

    speakers = _RankedSpeakers(database, sums, clip_counts)
    for rows in stream_rows(database, _JUDGED_CLIPS):
        yield _wrong_speaker(rows, speakers, most_excess)
        yield _same_voice(rows, speakers)


class _VoiceSums:
    """Each speaker's number of clips, and the sum of their embeddings.

    Sums are kept in double precision and used in single, so the order of adding leaves no trace. The two clips of a
    small speaker are equally typical, and the last bit would choose between them.
    """

    def __init__(self, speaker_count: int) -> None:
        self.clip_counts = np.zeros(speaker_count, np.int64)
        self.sums = np.zeros((speaker_count, 0))

    def add(self, ranks: np.ndarray, vectors: np.ndarray, sign: int = 1) -> None:
        width = vectors.shape[1]
        if not self.sums.size:
            self.sums = np.zeros((len(self.clip_counts), width))
        present, group = np.unique(ranks, return_inverse=True)
        cells = group[:, None] * width + np.arange(width)
        self.sums[present] += sign * np.bincount(cells.ravel(), vectors.ravel()).reshape(-1, width)
        self.clip_counts[present] += sign * np.bincount(group)


class _RankedSpeakers:
    """What is known of each speaker, by rank."""

    def __init__(self, database: Database, sums: np.ndarray, clip_counts: np.ndarray) -> None:
        ranks = AuditRows(database.table("SELECT speaker, first_row FROM ranks ORDER BY rank"))
        self.names = [speaker_name(label) for label in ranks["speaker"]]
        self.first_rows = ranks["first_row"]
        self.clip_counts = clip_counts
        self.twin, self.likeness = _twins(sums, clip_counts)
        database.create("most_typical", _MOST_TYPICAL)
        self._examples = database.table(_EXAMPLES)

    def examples(self, ranks: np.ndarray, rows: AuditRows, places: np.ndarray) -> pa.Table:
        """For the rows at these places, the most typical clip of a speaker. A row is not compared with itself."""
        itself = self._examples["row_index"].to_numpy()[ranks[places]] == rows["row_index"][places]
        return self._examples.take(pa.array(ranks[places], mask=itself))


def _judge_clips(dataset: StoredDataset, database: Database, speaker_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Make the table ``judged``. Returns the sums and the numbers of clips that it was judged by."""
    database.create("judged", _UNJUDGED)
    totals = _VoiceSums(speaker_count)
    for rows, vectors in _with_embeddings(dataset, database):
        totals.add(rows["rank"], vectors)

    def judge_all(sums: np.ndarray, clip_counts: np.ndarray) -> Iterator[pa.Table]:
        judge = functools.partial(_judge, sums, clip_counts, _unit(sums[:MAX_COMPARED]))
        for rows, vectors in _with_embeddings(dataset, database):
            judged = judge(rows, vectors)
            misfits = judged["misfit"].to_numpy()
            if misfits.any():
                totals.add(rows["rank"][misfits], vectors[misfits], sign=-1)
            yield judged

    # Wrong clips pull their label's mean towards themselves, which hides others like them and blames good ones.
    # So they are taken out of the sums, and all are judged once more.
    for _ in range(2):
        sums = totals.sums.astype(np.float32)
        clip_counts = totals.clip_counts.copy()
        database.load("judged", _JUDGED_SCHEMA, judge_all(sums, clip_counts))
        if np.array_equal(clip_counts, totals.clip_counts):
            break
    return sums, clip_counts


def _with_embeddings(dataset: StoredDataset, database: Database) -> Iterator[tuple[AuditRows, np.ndarray]]:
    """The rows of ``judged``, a chunk at a time."""
    shards = list(with_places(dataset.info.shards))
    for number, table in database.groups("shard", "FROM judged ORDER BY shard, row_index"):
        shard, place = shards[number]
        done = 0
        for _, vectors in embeddings(dataset, [shard], table["row_index"].to_numpy() - place.start):
            yield AuditRows(table.slice(done, len(vectors))), vectors
            done += len(vectors)


def _judge(
    sums: np.ndarray, clip_counts: np.ndarray, means: np.ndarray, rows: AuditRows, vectors: np.ndarray
) -> pa.Table:
    """Compare each clip with its speaker's other clips, and with the other speakers."""
    ranks = rows["rank"]
    in_sums = ~rows["misfit"]
    mates = clip_counts[ranks] - in_sums
    own = np.vecdot(vectors, _unit(sums[ranks] - vectors * in_sums[:, None])) / _reach(mates)
    # A clip whose mates were all taken out keeps its first verdict.
    own = np.where(mates > 0, own, np.where(in_sums, np.nan, rows["own"]))

    # A clip that is as near its own speaker as its length allows is not compared with the others.
    shortness = _SHORTNESS_S / rows["speech_s"]
    doubted = own < 1 - shortness - _MARGIN
    is_other = np.arange(len(means)) != ranks[doubted, None]
    similarity = np.where(is_other, vectors[doubted] @ means.T, -1)
    nearest = np.zeros(len(rows), np.int32)
    nearest[doubted] = similarity.argmax(axis=1)
    other = np.full(len(rows), np.nan, np.float32)
    other[doubted] = similarity.max(axis=1)

    columns = {name: rows[name] for name in ("shard", "row_index", "rank", "speech_s")}
    columns |= {"own": own, "shortfall": 1 - own - shortness, "nearest": nearest, "other": other}
    columns["misfit"] = (other > own + _MARGIN) & (other >= _RESEMBLES)
    return pa.table(columns)


def _wrong_speaker(rows: AuditRows, speakers: _RankedSpeakers, most_excess: float) -> Finding:
    ranks, own, excess = rows["rank"], rows["own"], rows["excess"]
    nearest, other, misfits = rows["nearest"], rows["other"], rows["misfit"]

    def describe(row: int) -> str:
        label = speakers.names[ranks[row]]
        similarity = f"similarity {min(own[row], 1):.2f}"
        rival = f"{speakers.names[nearest[row]]} ({other[row]:.2f})"
        if misfits[row]:
            return f"Labelled {label} ({similarity}), but sounds like {rival}. The limit is a lead of {_MARGIN}."
        closest = f" The closest other speaker is {rival}." if other[row] > -1 else ""
        least = own[row] + excess[row] - most_excess
        return f"Does not sound like the other clips of {label}: {similarity}, and the limit is {least:.2f}.{closest}"

    distorted = checks.clipping(rows).flagged | checks.low_bandwidth(rows).flagged  # that alone moves a clip this far
    if SNR in rows:
        distorted |= rows[SNR] < _HISSING_DB
    strangers = (excess > most_excess) & ~distorted
    skipped = _unclear(rows) | _unranked(rows) | {"no other clip of that speaker": np.isnan(own)}
    finding = find("wrong_speaker", rows, misfits | strangers, 1 - own, describe, skipped)
    return replace(finding, others=functools.partial(speakers.examples, np.where(misfits, nearest, ranks), rows))


def _same_voice(rows: AuditRows, speakers: _RankedSpeakers) -> Finding:
    """Every row of the label that has fewer clips is flagged, and the first stands for the rest."""
    ranks = rows["rank"]
    twins = speakers.twin[ranks]
    scores = np.where(ranks >= 0, speakers.likeness[ranks], 0)

    def describe(row: int) -> str:
        similarity = f"similarity {scores[row]:.2f}, and the limit is {_SAME_VOICE}"
        return f"{speakers.names[ranks[row]]} sounds like {speakers.names[twins[row]]}: {similarity}."

    skipped = {why: marked & (ranks < 0) for why, marked in _unclear(rows).items()} | _unranked(rows)
    skipped["no other speaker"] = np.full(len(rows), len(speakers.names) < 2)
    all_small = speakers.clip_counts.max() < _SAME_VOICE_CLIPS
    skipped[f"no speaker has {_SAME_VOICE_CLIPS} clips"] = np.full(len(rows), all_small)
    finding = find("same_voice", rows, scores >= _SAME_VOICE, scores, describe, skipped)
    repeats = rows["row_index"] != speakers.first_rows[ranks]
    return replace(finding, others=functools.partial(speakers.examples, twins, rows), repeats=repeats)


def _unclear(rows: AuditRows) -> dict[str, np.ndarray]:
    return {
        "no speaker label": rows.table["speaker"].is_null().to_numpy(),
        checks.TOO_SHORT: rows["speech_s"] < MIN_SPEECH_S,
        "too noisy": ~rows["is_clear"],
    }


def _unranked(rows: AuditRows) -> dict[str, np.ndarray]:
    return {f"not among the {MAX_SPEAKERS:,} largest speakers": rows["rank"] < 0}


def _twins(sums: np.ndarray, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each speaker, the most alike of the larger ones, and how alike they are."""
    large_clips = clips[:MAX_COMPARED]
    large = _unit(sums[:MAX_COMPARED]) * (large_clips[:, None] >= _SAME_VOICE_CLIPS)
    pair_count = np.maximum(large_clips * (large_clips - 1), 1)
    between_clips = (np.square(sums[: len(large)]).sum(axis=1) - large_clips) / pair_count
    twin, likeness = np.zeros(len(clips), np.int32), np.zeros(len(clips), np.float32)
    for start in range(0, len(clips), _CHUNK_ROWS):
        ranks = np.arange(start, min(start + _CHUNK_ROWS, len(clips)))
        similarity = _unit(sums[ranks]) @ large.T
        # Whatever the encoder's scale, two labels of one voice are nearer than two clips of one label.
        similarity *= (np.arange(len(large)) < ranks[:, None]) & (similarity > between_clips)
        similarity /= _reach(large_clips)
        twin[ranks] = similarity.argmax(axis=1)
        likeness[ranks] = np.minimum(similarity.max(axis=1) / _reach(clips[ranks]), 1)
    return twin, likeness * (clips > 0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-4)[:, None]


def _reach(clips: np.ndarray) -> np.ndarray:
    clips = np.maximum(clips, 1).astype(np.float32)
    return np.sqrt(clips / (clips + _FEW_CLIPS))
