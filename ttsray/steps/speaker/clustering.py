"""Group stretches of speech by voice.

A stretch is the mean of its windows' unit embeddings. The product of two such means is the mean cosine between their
windows, which does not grow with the stretches' lengths as the cosine of the means would.
"""

import numpy as np

_AT_ONCE = 2000


def group(means: np.ndarray, seconds: np.ndarray, least_likeness: float) -> np.ndarray:
    """A number for each stretch, by average linkage. Many are grouped a part at a time, and then those groups."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    labels = np.zeros(len(means), int)
    for start in range(0, len(means), _AT_ONCE):
        part, found = means[start : start + _AT_ONCE], np.ones(1, int)
        if len(part) > 1:
            distances = squareform(np.maximum(1 - part @ part.T, 0), checks=False)
            found = fcluster(linkage(distances, "average"), 1 - least_likeness, "distance")
        labels[start : start + _AT_ONCE] = start + found
    labels = in_order(labels)
    if len(means) > _AT_ONCE and labels.max() < 0.8 * len(means):
        return group(*pool(means, seconds, labels), least_likeness)[labels]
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
