"""Lengths like those of two well-known corpora, and the two measures of a sampler.

An epoch is a list of steps, and a step is a list of one batch per rank.
"""

import numpy as np


def ljspeech_like(count=13_100, seed=0):
    """In 10 ms frames."""
    return np.round(100 * (1.1 + 9 * np.random.default_rng(seed).beta(1.9, 1.226, count))).astype(np.int64)


def libritts_like(count=350_000, seed=0):
    """In 10 ms frames."""
    seconds = np.random.default_rng(seed).lognormal(np.log(4.3), 0.78, count + count // 20 + 100)
    return np.round(100 * seconds[(seconds >= 0.2) & (seconds <= 33)][:count]).astype(np.int64)


def waste(epoch, lengths):
    """The share of the work that is padding, or waiting for the rank with the largest batch."""
    real = sum(lengths[batch].sum() for step in epoch for batch in step)
    paid = sum(len(step) * max(len(batch) * lengths[batch].max() for batch in step) for step in epoch)
    return 1 - real / paid


def overlap(epoch, following):
    """The share of an item's batch-mates that it meets again in the following epoch, averaged over items."""
    batches = (batch for step in following for batch in step)
    later_batch = {item: number for number, batch in enumerate(batches) for item in batch}
    shares = []
    for batch in (set(batch) for step in epoch for batch in step):
        if len(batch) > 1:
            later = np.array([later_batch.get(item, -1 - item) for item in batch])
            shares.append(((later[:, None] == later).sum(axis=1) - 1) / (len(batch) - 1))
    return np.concatenate(shares).mean()
