"""Clips under the wrong speaker, and one voice under two labels, from the cosine similarity of speaker embeddings.

Speakers are ranked by their number of clips, and go by that rank here. A table of *sums* has a ``speaker``, its number
of ``clips`` and the ``sum`` of their embeddings.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tables import positions_in
from ttsray.core.tasks import Tasks
from ttsray.store.audit import checks, medians, speakers
from ttsray.store.audit.findings import Finding, find, speaker_name, unchecked
from ttsray.store.audit.rows import MIN_SPEECH_S, SNR, Labels, Notes, Rows, numbered
from ttsray.store.audit.stages import unzipped
from ttsray.store.blocks import fetch
from ttsray.store.dataset import Shard, StoredDataset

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


@dataclass(frozen=True)
class Heard:
    speakers: str
    """By rank: ``label``, ``clips``, its ``twin`` and their ``likeness``, a typical clip's ``row`` and ``id``."""
    spread: Parts
    """The answer on how far clips commonly fall short of their speaker."""

    @property
    def tables(self) -> list[str | Parts]:
        return [self.speakers, self.spread]


def voice_column(dataset: StoredDataset) -> str | None:
    return next((name for name, column in dataset.columns.items() if column.role == "voice"), None)


def speakers_checked(dataset: StoredDataset) -> int:
    return MAX_SPEAKERS if voice_column(dataset) else 0


def embeddings(
    dataset: StoredDataset, shards: Sequence[Shard], rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The given rows' numbers in these shards and their embeddings at unit length, a chunk at a time."""
    for numbers, table in fetch(dataset, shards, rows, [str(voice_column(dataset))]):
        vectors = _matrix(table.column(0))
        for start in range(0, len(table), _CHUNK_ROWS):
            chunk = vectors[start : start + _CHUNK_ROWS]
            yield (
                numbers[start : start + _CHUNK_ROWS],
                _unit(chunk if np.isfinite(chunk).all() else np.nan_to_num(chunk)),
            )


def compare(
    dataset: StoredDataset, tasks: Tasks, notes: list[Notes], rankings: list[str]
) -> tuple[list[Notes], Heard | None]:
    """Note how near each clip is to its own speaker, and to the nearest other."""
    if not rankings:
        return notes, None
    scratch, partitions = tasks.scratch, len(notes)
    (ranked,) = tasks.map(functools.partial(_rank, scratch), [rankings])
    notes, pieces = unzipped(tasks, functools.partial(_sum_block, dataset, scratch, ranked), notes)
    spent: list[str | Parts] = [*rankings, ranked]
    # Wrong clips pull their label's mean towards themselves, which hides others like them and blames good ones.
    # So they are taken out of the sums, and all are judged once more.
    for _ in range(2):
        (sums,) = tasks.map(functools.partial(_add_up, scratch), [list(filter(None, pieces))])
        scratch.drop(pieces)
        judge = functools.partial(_judge, dataset, scratch, sums, partitions)
        notes, taken_out, drops, examples = unzipped(tasks, judge, notes)
        pieces = [sums, *taken_out]
        spent += [*drops, *examples]
        if not any(taken_out):
            break
    usual_drops = medians.answer_all(tasks, drops)
    notes, excesses = unzipped(tasks, functools.partial(_note_excess, scratch, sums, usual_drops), notes)
    (heard,) = tasks.map(
        functools.partial(_conclude, scratch, ranked, sums, excesses, tasks.partition_rows), [examples]
    )
    scratch.drop([*spent, *pieces, *usual_drops, *excesses])
    return notes, heard


def check_voices(dataset: StoredDataset, scratch: Scratch, rows: Rows, heard: Heard | None) -> list[Finding]:
    unlabelled = {"no speaker label": rows.table["speaker"].is_null().to_numpy()}
    unclear = unlabelled | {checks.TOO_SHORT: rows["speech_s"] < MIN_SPEECH_S, "too noisy": ~rows["is_clear"]}
    if heard is None:
        first = unclear if voice_column(dataset) else {}
        why = "the recipe makes no speaker embeddings"
        return [unchecked(flag, rows, why, first) for flag in ("wrong_speaker", "same_voice")]
    known = scratch.get(heard.speakers)
    speaker, own, other, nearest, misfits = (rows[name] for name in ("rank", "own", "other", "nearest", "misfit"))
    twin, likeness, excess = known["twin"].to_numpy(), known["likeness"].to_numpy(), rows["excess"]

    @functools.cache
    def name(speaker: int) -> str:
        return speaker_name(known["label"][int(speaker)].as_py())

    def describe_wrong(row: int) -> str:
        label, similarity = name(speaker[row]), f"similarity {min(own[row], 1):.2f}"
        rival = f"{name(nearest[row])} ({other[row]:.2f})"
        if misfits[row]:
            return f"Labelled {label} ({similarity}), but sounds like {rival}. The limit is a lead of {_MARGIN}."
        closest = f" The closest other speaker is {rival}." if other[row] > -1 else ""
        least = own[row] + excess[row] - most_excess
        return f"Does not sound like the other clips of {label}: {similarity}, and the limit is {least:.2f}.{closest}"

    def describe_same(row: int) -> str:
        rank = speaker[row]
        similarity = f"similarity {likeness[rank]:.2f}, and the limit is {_SAME_VOICE}"
        return f"{name(rank)} sounds like {name(twin[rank])}: {similarity}."

    def examples(of: np.ndarray, flagged: np.ndarray) -> pa.Table:
        itself = known["row"].to_numpy()[of[flagged]] == rows.numbers(flagged)
        return known.select(["row", "id"]).take(pa.array(of[flagged], mask=itself))

    (spread,) = medians.hear(scratch, [heard.spread], rows.block.number, np.zeros(1, int)).spread(np.float32)
    most_excess = max(_STRANGER_DROP, _DEVIATIONS * spread)
    strangers = (excess > most_excess) & ~(rows[SNR] < _HISSING_DB if SNR in rows else np.False_)
    for distorted in (checks.clipping(rows), checks.low_bandwidth(rows)):  # that alone moves a clip this far
        strangers[distorted.rows] = False
    unranked = {f"not among the {MAX_SPEAKERS:,} largest speakers": speaker < 0}
    skipped = unclear | unranked | {"no other clip of that speaker": np.isnan(own)}
    others = functools.partial(examples, np.where(misfits, nearest, speaker))
    wrong = find("wrong_speaker", misfits | strangers, 1 - own, describe_wrong, others, skipped)

    # Every row of the label that has fewer clips is flagged, and one of them stands for the rest.
    scores = np.where(speaker >= 0, likeness[speaker], 0)
    skipped = unlabelled | {why: marked & (speaker < 0) for why, marked in unclear.items()} | unranked
    skipped["no other speaker"] = np.full(len(rows), len(known) < 2)
    few = known["clips"].to_numpy().max() < _SAME_VOICE_CLIPS
    skipped[f"no speaker has {_SAME_VOICE_CLIPS} clips"] = np.full(len(rows), few)
    others = functools.partial(examples, twin[speaker])
    same = find("same_voice", scores >= _SAME_VOICE, scores, describe_same, others, skipped)
    return [wrong, replace(same, cases=speaker[same.rows])]


class _Sums:
    """Of the given speakers, in ascending order.

    They are kept in double precision and used in single, so the order of adding leaves no trace. The two clips of a
    small speaker are equally typical, and the last bit would choose between them.
    """

    def __init__(self, speakers: np.ndarray) -> None:
        self.speakers, self.clips = speakers, np.zeros(len(speakers), np.int64)
        self.sums = np.zeros((len(speakers), 0))

    def add(self, speakers: np.ndarray, clips: np.ndarray, vectors: np.ndarray) -> None:
        width = vectors.shape[1]
        if not self.sums.size:
            self.sums = np.zeros((len(self.speakers), width))
        for start in range(0, len(speakers), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            places, group = np.unique(np.searchsorted(self.speakers, speakers[chunk]), return_inverse=True)
            cells = group[:, None] * width + np.arange(width)
            self.sums[places] += np.bincount(cells.ravel(), vectors[chunk].ravel()).reshape(-1, width)
            self.clips[places] += np.bincount(group, clips[chunk]).astype(np.int64)

    def put(self, scratch: Scratch) -> str:
        """Gives no name if nothing was added."""
        if not self.sums.size:
            return ""
        sums = pa.FixedSizeListArray.from_arrays(self.sums.ravel(), self.sums.shape[1])
        return scratch.put(pa.table({"speaker": self.speakers, "clips": self.clips, "sum": sums}))


def _rank(scratch: Scratch, rankings: list[str]) -> str:
    return scratch.put(speakers.rank(map(scratch.get, rankings), MAX_SPEAKERS).select(["label"]))


def _sum_block(dataset: StoredDataset, scratch: Scratch, ranked: str, notes: Notes) -> tuple[Notes, str]:
    rows = notes.read(scratch, "speaker", "is_clear")
    speaker = positions_in(rows.table["speaker"], scratch.get(ranked)["label"].combine_chunks())
    checked = (speaker >= 0) & rows["is_clear"]
    sums = _Sums(np.unique(speaker[checked]))
    for numbers, vectors in embeddings(dataset, notes.block.shards, np.flatnonzero(checked)):
        sums.add(speaker[numbers], np.ones(len(numbers), int), vectors)
    unjudged = {"misfit": np.zeros(len(rows), bool), "own": np.full(len(rows), np.nan, np.float32)}
    return notes.add(scratch, {"rank": speaker, "checked": checked} | unjudged), sums.put(scratch)


def _add_up(scratch: Scratch, pieces: list[str]) -> str:
    """The result has a row for every rank."""
    count = 1 + max(scratch.get(piece, ["speaker"])["speaker"].to_numpy().max() for piece in pieces)
    total = _Sums(np.arange(count))
    for table in map(scratch.get, pieces):
        total.add(table["speaker"].to_numpy(), table["clips"].to_numpy(), _matrix(table["sum"], np.float64))
    return total.put(scratch)


def _judge(
    dataset: StoredDataset, scratch: Scratch, total: str, partitions: int, notes: Notes
) -> tuple[Notes, str, Parts, str]:
    """Compare each clip with its speaker's other clips. A misfit fits another speaker better.

    Also gives the sums that take the misfits out, the question for each speaker's usual drop, and its best clip here.
    """
    rows, table = notes.read(scratch, "id", "rank", "checked", "misfit", "own", "speech_s"), scratch.get(total)
    sums, clips = _matrix(table["sum"]), table["clips"].to_numpy()
    ranks, checked, in_sums = rows["rank"], np.flatnonzero(rows["checked"]), ~rows["misfit"]
    means, shortness, own = _unit(sums[:MAX_COMPARED]), _SHORTNESS_S / rows["speech_s"], rows["own"].copy()
    other, nearest = np.full(len(rows), np.nan, np.float32), np.zeros(len(rows), np.int32)
    misfits, taken_out = np.zeros(len(rows), bool), []
    for numbers, vectors in embeddings(dataset, notes.block.shards, checked):
        speaker, summed = ranks[numbers], in_sums[numbers]
        mates = clips[speaker] - summed
        near = np.vecdot(vectors, _unit(sums[speaker] - vectors * summed[:, None])) / _reach(mates)
        # A clip whose mates were all taken out keeps its first verdict.
        own[numbers] = near = np.where(mates > 0, near, np.where(summed, np.nan, own[numbers]))
        # A clip that is as near its own speaker as its length allows is not compared with the others.
        doubted = near < 1 - shortness[numbers] - _MARGIN
        similarity = np.where(np.arange(len(means)) != speaker[doubted, None], vectors[doubted] @ means.T, -1)
        nearest[numbers[doubted]], other[numbers[doubted]] = similarity.argmax(axis=1), similarity.max(axis=1)
        misfits[numbers] = (other[numbers] > near + _MARGIN) & (other[numbers] >= _RESEMBLES)
        taken_out.append((speaker[misfits[numbers]], -vectors[misfits[numbers]]))
    negative = _Sums(np.unique(ranks[misfits]))
    for speaker, vectors in taken_out:
        negative.add(speaker, np.full(len(speaker), -1), vectors)

    judged = ~np.isnan(own)
    drops = medians.ask(scratch, notes.block.number, partitions, _groups(ranks[judged]), (1 - own - shortness)[judged])
    clip = {"speaker": ranks[checked], "own": own[checked], "row": rows.numbers(checked)}
    examples = scratch.put(_most_typical(pa.table(clip | {"id": rows.table["id"].take(checked)})))
    notes = notes.add(scratch, {"own": own, "other": other, "nearest": nearest, "misfit": misfits})
    return notes, negative.put(scratch), drops, examples


def _note_excess(scratch: Scratch, total: str, usual_drops: Sequence[Parts], notes: Notes) -> tuple[Notes, Parts]:
    """How much further a clip lies from its speaker than is usual for that speaker and the clip's length."""
    rows, block = notes.read(scratch, "rank", "own", "speech_s"), notes.block.number
    judged = np.flatnonzero(~np.isnan(rows["own"]))
    speaker, excess = rows["rank"][judged], 1 - rows["own"] - _SHORTNESS_S / rows["speech_s"]
    typical = scratch.get(total, ["clips"])["clips"].to_numpy()[speaker] >= _TYPICAL_CLIPS
    usual = medians.hear(scratch, usual_drops, block, _groups(speaker).numbers).median(np.float32)
    excess[judged] -= typical * np.maximum(usual, 0)
    everyone = Labels(pa.array([""], pa.large_string()), np.zeros(typical.sum(), np.int32))
    asked = medians.ask(scratch, block, 1, everyone, np.abs(excess[judged[typical]]))
    return notes.add(scratch, {"excess": excess}), asked


def _conclude(
    scratch: Scratch, ranked: str, total: str, excesses: Sequence[Parts], chunk_rows: int, examples: list[str]
) -> Heard:
    best = functools.reduce(lambda *two: _most_typical(pa.concat_tables(two)), map(scratch.get, examples))
    sums = scratch.get(total)
    twin, likeness = _twins(_matrix(sums["sum"]), sums["clips"].to_numpy())
    known = {"label": scratch.get(ranked)["label"], "clips": sums["clips"], "twin": twin, "likeness": likeness}
    table = pa.table(known | {"row": best["row"], "id": best["id"]})
    return Heard(scratch.put(table), medians.answer(scratch, excesses, chunk_rows, 0))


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


def _most_typical(clips: pa.Table) -> pa.Table:
    """One clip for each speaker, by rank. Of equals, the first."""
    order = np.argsort(-clips["own"].to_numpy(), kind="stable")
    return clips.take(order[np.unique(clips["speaker"].to_numpy()[order], return_index=True)[1]])


def _groups(ranks: np.ndarray) -> Labels:
    groups = numbered(pa.array(ranks))
    return Labels(groups.names.cast(pa.large_string()), groups.numbers)


def _matrix(cells: pa.ChunkedArray, dtype: type = np.float32) -> np.ndarray:
    whole = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return np.asarray(whole.flatten().to_numpy().reshape(len(cells), -1), dtype)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-4)[:, None]


def _reach(clips: np.ndarray) -> np.ndarray:
    clips = np.maximum(clips, 1).astype(np.float32)
    return np.sqrt(clips / (clips + _FEW_CLIPS))
