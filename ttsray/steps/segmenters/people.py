"""Which clips of a recording are by one person: by their embeddings, and by the turns that the model heard."""

from collections.abc import Sequence

import numpy as np

from ttsray.steps.segmenters.pauses import FrameSpan
from ttsray.steps.segmenters.turns import Turns, compare_neighbours
from ttsray.steps.speaker.clustering import in_order, pool, unit

_SAME_PERSON = 0.645
"""The mean cosine between two groups' windows. Two women over the telephone give 0.64."""
_SAME_DIRECTION = 0.95
"""The cosine between their means. In a noisy room even one person's windows are unlike, and this still holds."""

# How far the model's votes move those limits. It misses many changes and invents few, so "different" weighs more.
_IF_DIFFERENT, _IF_SAME = 0.15, 0.09
_AT_ONCE = 200


def mean_embeddings(spans: Sequence[FrameSpan], windows: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """A window that reaches out of a span may hold another person, so it counts for little."""
    lengths, means = windows[:, 1] - windows[:, 0], []
    for span in spans:
        first = min(int(np.searchsorted(windows[:, 1], span.start, side="right")), len(windows) - 1)
        own = slice(first, max(int(np.searchsorted(windows[:, 0], span.end)), first + 1))
        inside = np.maximum(np.diff(windows[own].clip(span.start, span.end))[:, 0], 1) / lengths[own]
        means.append(np.average(embeddings[own].astype(np.float32), 0, lengths[own] * inside**3))
    return np.array(means, np.float32)


def people_of_spans(spans: Sequence[FrameSpan], means: np.ndarray, turns: Turns) -> np.ndarray:
    """A number for each span. One with a fault gets that of the person whom it is most like."""
    kept = [number for number, span in enumerate(spans) if not span.fault]
    if not kept:
        return np.zeros(len(spans), int)
    lengths = np.array([spans[number].end - spans[number].start for number in kept], float)
    found = _group(means[kept], lengths, *_votes(spans, kept, means, turns))
    people = np.asarray((means @ unit(pool(means[kept], lengths, found)[0]).T).argmax(1))
    people[kept] = found
    return people


def _votes(
    spans: Sequence[FrameSpan], kept: list[int], means: np.ndarray, turns: Turns
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of kept spans, and a vote for each: from -1, one person, to 1, two.

    In lively talk most changes of speaker lie in rejected spans, and two people's clips seldom share a window. So a
    rejected span speaks for the clip that it sounds most like, though only to tell people apart.
    """
    differ = compare_neighbours(turns, spans)
    pairs, votes = np.array(list(differ), int).reshape(-1, 2), 2 * np.array(list(differ.values())) - 1
    is_kept, kept_means = np.isin(np.arange(len(spans)), kept), means[kept]
    speaks_for = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    for number in np.flatnonzero(~is_kept).tolist():
        likeness = kept_means @ means[number]
        if likeness.max() >= _SAME_PERSON:
            speaks_for[number] = likeness.argmax()
    clips = speaks_for[pairs]
    is_valid = is_kept[pairs].all(1) | ((clips >= 0).all(1) & (votes > 0))
    return clips[is_valid], votes[is_valid]


def _group(means: np.ndarray, lengths: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Many clips are grouped a part at a time, and then those groups."""
    labels = np.arange(len(means))
    while True:
        pooled, totals = pool(means, lengths, labels)
        merged = np.arange(len(pooled))
        for first in range(0, len(pooled), _AT_ONCE):
            part = slice(first, first + _AT_ONCE)
            inside = (labels[pairs] // _AT_ONCE == first // _AT_ONCE).all(1)
            merged[part] = first + _merge(pooled[part], totals[part], labels[pairs[inside]] - first, votes[inside])
        labels = in_order(merged[labels])
        if len(pooled) <= _AT_ONCE or labels.max() >= 0.8 * len(pooled):
            return labels


def _merge(means: np.ndarray, lengths: np.ndarray, pairs: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Join the two likest groups while any are alike enough."""
    labels = np.arange(len(means))
    while labels.max() > 0:
        pooled, _ = pool(means, lengths, labels)
        balance, counts = np.zeros((2, len(pooled), len(pooled)))
        np.add.at(balance, tuple(labels[pairs].T), votes)
        np.add.at(counts, tuple(labels[pairs].T), 1)
        verdicts = (balance + balance.T) / (counts + counts.T + 1)  # a single vote counts half
        margins = np.maximum(pooled @ pooled.T - _SAME_PERSON, unit(pooled) @ unit(pooled).T - _SAME_DIRECTION)
        margins -= verdicts * np.where(verdicts > 0, _IF_DIFFERENT, _IF_SAME)
        np.fill_diagonal(margins, -1)
        one, other = np.unravel_index(margins.argmax(), margins.shape)
        if margins[one, other] < 0:
            break
        labels = in_order(np.where(labels == other, one, labels))
    return labels
