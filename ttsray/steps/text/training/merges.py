"""Byte-pair merges under a restriction, which the libraries' trainers cannot be given."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

Pair = tuple[str, str]


class PairMerge(NamedTuple):
    pair: Pair
    piece: str
    uses: int


def learn_merges(
    counted_words: Mapping[tuple[str, ...], int], join: Callable[[Pair], str | None]
) -> Iterator[PairMerge]:
    """Merge the most frequent pair, again and again. ``join`` gives a pair's piece, or None to leave the pair apart."""
    words, weights = list(counted_words), list(counted_words.values())
    counts: Counter[Pair] = Counter()
    holders: defaultdict[Pair, set[int]] = defaultdict(set)
    for index, word in enumerate(words):
        for pair in pairwise(word):
            counts[pair] += weights[index]
            holders[pair].add(index)
    queue = [(-count, pair) for pair, count in counts.items()]
    heapq.heapify(queue)
    while queue:
        negated, pair = heapq.heappop(queue)
        if counts[pair] != -negated:  # it has become rarer since it was queued
            if counts[pair] > 0:
                heapq.heappush(queue, (-counts[pair], pair))
            continue
        piece = join(pair)
        if piece is None:
            continue
        yield PairMerge(pair, piece, -negated)
        born = set()
        for index in holders.pop(pair):
            for old in pairwise(words[index]):
                counts[old] -= weights[index]
            words[index] = _merged(words[index], pair, piece)
            for new in pairwise(words[index]):
                counts[new] += weights[index]
                if piece in new:
                    holders[new].add(index)
                    born.add(new)
        for new in born:
            heapq.heappush(queue, (-counts[new], new))


def _merged(word: tuple[str, ...], pair: Pair, piece: str) -> tuple[str, ...]:
    symbols: list[str] = []
    for symbol in word:
        if symbol == pair[1] and symbols and symbols[-1] == pair[0]:
            symbols[-1] = piece
        else:
            symbols.append(symbol)
    return tuple(symbols)
