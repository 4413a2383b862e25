"""Clips under the wrong speaker, and one voice under two labels, from the cosine similarity of speaker embeddings."""

from collections.abc import Iterator

import numpy as np

from ttsray.report.findings import Finding, find
from ttsray.report.groups import firsts, medians, spreads
from ttsray.report.rows import Rows, fetch
from ttsray.store.dataset import StoredDataset

MAX_SPEAKERS = 100_000
"""The speakers with the most clips are checked."""
MAX_COMPARED = 5_000
"""Of those, the speakers that a clip or a label can be said to resemble."""

_MIN_SPEECH_S = 1.0
_SHORTNESS_S = 0.2  # a clip of d seconds falls about 0.2 / d short of its speaker's mean
_FEW_CLIPS = 0.1  # the mean of n clips falls about sqrt(n / (n + 0.1)) short of the true mean
_MARGIN = 0.05
_RESEMBLES = 0.8
_STRANGER_DROP = 0.15
_DEVIATIONS = 4
_TYPICAL_CLIPS = 5
_SAME_VOICE = 0.96
_SAME_VOICE_CLIPS = 3
_CHUNK_ROWS = 1024


def voice_column(dataset: StoredDataset) -> str | None:
    return next((name for name, column in dataset.columns.items() if column.role == "voice"), None)


def embeddings(dataset: StoredDataset, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The given rows' numbers and their embeddings at unit length, a chunk at a time."""
    for numbers, table in fetch(dataset, rows, [str(voice_column(dataset))]):
        vectors = (
            table.column(0).combine_chunks().flatten().to_numpy().reshape(len(table), -1).astype(np.float32, copy=False)
        )
        for start in range(0, len(table), _CHUNK_ROWS):
            yield numbers[start : start + _CHUNK_ROWS], _unit(np.nan_to_num(vectors[start : start + _CHUNK_ROWS]))


def check_voices(dataset: StoredDataset, rows: Rows, clipping: Finding | None) -> list[Finding]:
    if not voice_column(dataset):
        return []
    voices = _Voices(dataset, rows)
    if not len(voices.checked):
        return []
    voices.add(voices.checked, 1)
    misfits = voices.judge()
    if misfits.any():
        # Wrong clips pull their label's mean towards themselves, which hides others like them and blames good ones.
        voices.add(np.flatnonzero(misfits), -1)
        misfits = voices.judge()
    return [voices.wrong_speaker(misfits, clipping), voices.same_voice()]


class _Voices:
    """Speakers are ranked by their number of clips, and go by that rank here."""

    def __init__(self, dataset: StoredDataset, rows: Rows) -> None:
        self.dataset, self.labels = dataset, rows.speakers
        names, numbers = rows.speakers.names, rows.speakers.numbers
        usable = names.is_valid().to_numpy(zero_copy_only=False)[numbers] & (rows.speech_s >= _MIN_SPEECH_S)
        sizes = np.bincount(numbers[usable], minlength=len(names))
        self.ranked = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_SPEAKERS)]
        ranks = np.full(len(names), -1, np.int32)
        ranks[self.ranked] = np.arange(len(self.ranked))
        self.speaker = ranks[numbers]
        self.checked = np.flatnonzero(usable & (self.speaker >= 0))
        self.shortness = _SHORTNESS_S / rows.speech_s

        self.sums = np.zeros((len(self.ranked), 0), np.float32)
        self.clips = np.zeros(len(self.ranked), np.int64)
        self.summed = np.zeros(len(rows), bool)
        self.own, self.other = np.full((2, len(rows)), np.nan, np.float32)
        self.nearest = np.zeros(len(rows), np.int32)

    def add(self, rows: np.ndarray, sign: int) -> None:
        for numbers, vectors in embeddings(self.dataset, rows):
            if not self.sums.size:
                self.sums = np.zeros((len(self.ranked), vectors.shape[1]), np.float32)
            order = np.argsort(self.speaker[numbers], kind="stable")
            speakers, starts, counts = np.unique(self.speaker[numbers[order]], return_index=True, return_counts=True)
            self.sums[speakers] += sign * np.add.reduceat(vectors[order], starts)
            self.clips[speakers] += sign * counts
        self.summed[rows] = sign > 0

    def judge(self) -> np.ndarray:
        """Compare each clip with its speaker's other clips. True for those that fit another speaker better."""
        means = _unit(self.sums[:MAX_COMPARED])
        self.other[:] = np.nan
        for numbers, vectors in embeddings(self.dataset, self.checked):
            speaker, summed = self.speaker[numbers], self.summed[numbers]
            mates = self.clips[speaker] - summed
            own = np.vecdot(vectors, _unit(self.sums[speaker] - vectors * summed[:, None])) / _reach(mates)
            # A clip whose mates were all taken out keeps its first verdict.
            self.own[numbers] = own = np.where(mates > 0, own, np.where(summed, np.nan, self.own[numbers]))
            # A clip that is as near its own speaker as its length allows is not compared with the others.
            doubted = own < 1 - self.shortness[numbers] - _MARGIN
            similarity = vectors[doubted] @ means.T
            rivals = np.arange(len(means)) != speaker[doubted, None]
            similarity = np.where(rivals, similarity, -1)
            self.nearest[numbers[doubted]] = similarity.argmax(axis=1)
            self.other[numbers[doubted]] = similarity.max(axis=1)
        return (self.other > self.own + _MARGIN) & (self.other >= _RESEMBLES)

    def wrong_speaker(self, misfits: np.ndarray, clipping: Finding | None) -> Finding:
        judged = np.flatnonzero(~np.isnan(self.own))
        drop = 1 - self.own - self.shortness
        speaker = self.speaker[judged]
        typical = (self.clips >= _TYPICAL_CLIPS)[speaker]
        drop[judged] -= typical * np.maximum(medians(drop[judged], speaker, len(self.clips)), 0)[speaker]
        spread = spreads(drop[judged[typical]], np.zeros(typical.sum(), int), 1)[0]
        strangers = drop > max(_STRANGER_DROP, _DEVIATIONS * spread)
        if clipping:  # the distortion alone moves a clip this far
            strangers[clipping.rows] = False
        own, other, nearest, name = self.own, self.other, self.nearest, self.name

        def describe(row: int) -> str:
            label = f"{name(self.speaker[row])} (similarity {min(own[row], 1):.2f})"
            rival = f"{name(nearest[row])} ({other[row]:.2f})"
            if misfits[row]:
                return f"Labelled {label}, but sounds like {rival}."
            closest = f" The closest other speaker is {rival}." if other[row] > -1 else ""
            return f"Does not sound like the other clips of {label}.{closest}"

        others = self.examples()[np.where(misfits, nearest, self.speaker)]
        others[others == np.arange(len(others))] = -1
        return find("wrong_speaker", misfits | strangers, 1 - own, describe, others)

    def same_voice(self) -> Finding:
        """Flags every row of the label that has fewer clips."""
        large = _unit(self.sums[:MAX_COMPARED]) * (self.clips[:MAX_COMPARED, None] >= _SAME_VOICE_CLIPS)
        large_clips = self.clips[: len(large)]
        pair_count = np.maximum(large_clips * (large_clips - 1), 1)
        between_clips = (np.square(self.sums[: len(large)]).sum(axis=1) - large_clips) / pair_count
        # One more place at the end, for the rows whose speaker is -1.
        twin, likeness = np.zeros(len(self.clips) + 1, np.int32), np.zeros(len(self.clips) + 1, np.float32)
        for start in range(0, len(self.clips), _CHUNK_ROWS):
            speakers = np.arange(start, min(start + _CHUNK_ROWS, len(self.clips)))
            similarity = _unit(self.sums[speakers]) @ large.T
            # Whatever the encoder's scale, two labels of one voice are nearer than two clips of one label.
            similarity *= (np.arange(len(large)) < speakers[:, None]) & (similarity > between_clips)
            similarity /= _reach(large_clips)
            twin[speakers] = similarity.argmax(axis=1)
            likeness[speakers] = np.minimum(similarity.max(axis=1) / _reach(self.clips[speakers]), 1)
        likeness[:-1] *= self.clips > 0

        def describe(row: int) -> str:
            speaker = self.speaker[row]
            return f"{self.name(speaker)} sounds like {self.name(twin[speaker])} (similarity {likeness[speaker]:.2f})."

        scores = likeness[self.speaker]
        return find("same_voice", scores >= _SAME_VOICE, scores, describe, self.examples()[twin[self.speaker]])

    def name(self, speaker: int) -> str:
        return self.labels.name(self.ranked[speaker])

    def examples(self) -> np.ndarray:
        """The most typical clip of each speaker."""
        return firsts(self.checked[np.argsort(-self.own[self.checked], kind="stable")], self.speaker, len(self.clips))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-4)[:, None]


def _reach(clips: np.ndarray) -> np.ndarray:
    clips = np.maximum(clips, 1).astype(np.float32)
    return np.sqrt(clips / (clips + _FEW_CLIPS))
