"""Group stretches of speech by voice.

A stretch is the mean of its windows' unit embeddings. The product of two such means is the mean cosine between their
windows, which does not grow with the stretches' lengths as the cosine of the means would.
"""

import numpy as np

_AT_ONCE = 2000


def group(means: np.ndarray, seconds: np.ndarray, least_likeness: float) -> np.ndarray:
    """A number for each stretch, by average linkage. Many are grouped a part at a time, and then those groups."""
    labels = np.zeros(len(means), int)
    for start in range(0, len(means), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        labels[part] = start + _link(means[part], least_likeness)
    labels = in_order(labels)
    if len(means) > _AT_ONCE and labels.max() < 0.8 * len(means):
        return group(*pool(means, seconds, labels), least_likeness)[labels]
    return labels


def _link(means: np.ndarray, least_likeness: float) -> np.ndarray:
    """By chains of nearest neighbours. SciPy gives the same groups, but takes a second to import in each worker."""
    likeness, labels = (means @ means.T).astype(float), np.arange(len(means))
    np.fill_diagonal(likeness, -np.inf)
    for start in range(len(means)):
        chain = [start]
        while likeness[chain[-1]].max() >= least_likeness:
            own = likeness[chain[-1]]
            if len(chain) == 1 or own[chain[-2]] < own.max():
                chain.append(int(own.argmax()))
                continue
            kept, gone = pair = chain[-2:]
            sizes = np.bincount(labels)[pair]
            likeness[kept] = likeness[:, kept] = sizes @ likeness[pair] / sizes.sum()
            likeness[gone] = likeness[:, gone] = -np.inf
            labels[labels == gone] = kept
            chain = chain[:-2] or [start]
    return labels


def split(means: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
    """A number for each stretch, below ``count``."""
    count = min(count, len(np.unique(means, axis=0)))
    if count < 2:
        return np.zeros(len(means), int)
    from sklearn.cluster import KMeans  # a second to import, and most runs have no count

    return in_order(KMeans(count, n_init=8, random_state=0).fit_predict(unit(means), sample_weight=seconds))


def pool(means: np.ndarray, seconds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean, and its seconds."""
    totals = np.bincount(labels, seconds)
    sums = np.zeros((len(totals), means.shape[1]))
    np.add.at(sums, labels, means * seconds[:, None])
    return (sums / totals[:, None]).astype(np.float32), totals


def unit(means: np.ndarray) -> np.ndarray:
    return np.asarray(means / np.maximum(np.linalg.norm(means, axis=-1, keepdims=True), 1e-6))


def in_order(labels: np.ndarray) -> np.ndarray:
    """Numbered from 0 as they first occur."""
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
