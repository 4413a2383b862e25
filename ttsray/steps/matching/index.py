"""A script as one string of the letters that it sounds as, and where in it to look for what was heard."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from ttsray.steps.matching.asides import Aside, AsideKind, ScriptExcerpt, find_asides
from ttsray.steps.matching.script import LINE, PARAGRAPH, Joint, Script, Timed, joint, parted
from ttsray.text.wordmatch import comparable

_PIECE = re.compile(rf"[^{PARAGRAPH}]{{1,20000}}(?:(?=[{PARAGRAPH}{LINE} ])|$)|[^{PARAGRAPH}]{{1,20000}}")
_LEAST_KEY_BITS = 13
_MOST_HITS, _MOST_HITS_OF_A_KEY = 6000, 200
_BAND = 24  # of letters, by which the hits of one passage may be out of step
_MOST_PLACES = 4
_MARGIN = 40
_LONGEST_WORD = 200
_SHORT_ASIDE = 60  # characters
_PUNCTUATION = re.compile(r"[^\W\d][,.;:!?…]")
_WORDS_WITHOUT_PUNCTUATION = 100


def letters_of(sounds: str) -> np.ndarray:
    return np.frombuffer(sounds.encode("utf-32-le"), np.uint32).astype(np.uint16)


class WordIndex:
    """It holds arrays only. A word is known by its number, and a letter by its place in ``letters``."""

    def __init__(self, script: Script, language: str | None) -> None:
        self._text, self._cues = PARAGRAPH + script.text + PARAGRAPH, script.cues
        fields, sounds = array("i"), []
        for piece in _PIECE.finditer(self._text):
            words, at = comparable(piece[0], language), piece.start()
            own = [word.sound[:_LONGEST_WORD] for word in words]
            sounds.append("".join(own))
            for word, sound in zip(words, own, strict=True):
                is_loose = bool(word.room) or piece[0][word.start].isdigit()
                fields.extend((at + word.start, at + word.end, len(sound), is_loose))
        self._starts, self._ends, lengths, loose = np.array(fields, np.int32).reshape(-1, 4).T
        self.letters = letters_of("".join(sounds))
        self.loose = loose.astype(bool)
        """The words that may be said quite otherwise than they are spelled, or not at all: the numbers."""
        self._asides = np.array(find_asides(self._text, is_timed=bool(script.cues)), np.int32).reshape(-1, 3)
        self._asides_reach = np.maximum.accumulate(self._asides[:, 1])
        self.optional = self._words_in(self._asides[self._asides[:, 1] - self._asides[:, 0] <= _SHORT_ASIDE])
        """The words of short asides, which may well go unspoken. A long one is passed as a skipped sentence is."""
        self._in_label = self._words_in(self._asides[self._asides[:, 2] == AsideKind.LABEL])
        self.is_unpunctuated = _WORDS_WITHOUT_PUNCTUATION * len(_PUNCTUATION.findall(self._text)) < len(self)
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])
        """The first letter of each word, and the end of the last."""
        self._cue_words = np.searchsorted(self._starts, [cue.at + len(PARAGRAPH) for cue in script.cues])
        self._cue_times_s = np.array([cue.start_s for cue in script.cues])
        self._by_time = np.argsort(self._cue_times_s, kind="stable")
        self._sorted_times_s = self._cue_times_s[self._by_time]

        self._key_letters = _key_letters(self.letters)
        keys = _keys(self.letters, self._key_letters)
        self._places = np.argsort(keys, kind="stable").astype(np.int32)
        self._keys = keys[self._places]

    def __len__(self) -> int:
        return len(self._starts)

    def joints(self, words: range) -> list[Joint]:
        """Before each of these words, and after the last."""
        return list(map(self._joint, range(words.start, words.stop + 1)))

    def edges(self, words: range) -> tuple[Joint, Joint]:
        return self._joint(words.start), self._joint(words.stop)

    def excerpt(self, words: range) -> ScriptExcerpt:
        """The words with their own punctuation, and the asides among them, cut to fit.

        It takes in a label before them, which marks a turn, and a mark that is set between them and their comma.
        """
        first, stop = words.start, words.stop
        while first and self._in_label[first - 1]:
            first -= 1
        while stop < len(self) and self._is_attached_mark(stop):
            stop += 1
        start = int(self._starts[first]) - len(parted(self._between(first))[1])
        end = int(self._ends[stop - 1]) + len(parted(self._between(stop))[0])
        nearest = np.searchsorted(self._asides_reach, start, "right")
        near = self._asides[nearest : np.searchsorted(self._asides[:, 0], end)].tolist()
        asides = [Aside(max(at, start) - start, min(to, end) - start, kind) for at, to, kind in near if to > start]
        return ScriptExcerpt(start, self._text[start:end], asides)

    def cues(self, characters: range) -> Sequence[Timed]:
        first, stop = np.searchsorted(self._starts, np.array([characters.start, characters.stop], np.int32)).tolist()
        return self._cues[self._cue_of(first) : self._cue_of(stop - 1) + 1] if first < stop else ()

    def seconds_off(self, words: range, start_s: float) -> np.ndarray:
        """How far from this time the cue of each word begins."""
        if not self._cues:
            return np.zeros(len(words))
        return np.abs(self._cue_times_s[np.searchsorted(self._cue_words, words, "right") - 1] - start_s)

    def stretches(self, heard: np.ndarray, start_s: float) -> list[range]:
        """A few runs of words that hold these letters if any do. The work does not grow with the script."""
        due = self._letter_at(start_s)
        starts = [*self._likely_starts(heard, due or 0), *([] if due is None else [due])]
        margin = _MARGIN + len(heard) // 4
        merged: list[range] = []
        for start in sorted(starts or [0]):
            first, end = np.searchsorted(self.offsets, [start - margin, start + len(heard) + margin]).tolist()
            touches_the_last = merged and first <= merged[-1].stop
            first = merged.pop().start if touches_the_last else max(first - 1, 0)
            merged.append(range(first, min(end, len(self))))
        return merged

    def _likely_starts(self, heard: np.ndarray, due: int) -> Iterator[int]:
        """Each short run of letters votes, the rare ones loudest. Of equal places the nearest to ``due`` wins."""
        starts, sources, votes = self._hits(heard, due)
        if not len(starts):
            return
        band_ends = np.searchsorted(starts, starts + _BAND)
        for _ in range(_MOST_PLACES):
            sums = np.concatenate([[0], np.cumsum(votes)])
            totals = sums[band_ends] - sums[:-1]
            if totals.max() <= 1e-6:
                return
            equal = np.flatnonzero(totals >= totals.max() - 1e-6)
            best = equal[np.argmin(np.abs(starts[equal] - due))]
            yield int(starts[best]) + _BAND // 2
            # The letters that found this place speak less for others, so that the rest of the clip gets its turn.
            votes[np.isin(sources, sources[best : band_ends[best]])] /= 3
            votes[np.abs(starts - starts[best]) < 2 * _BAND] = 0

    def _hits(self, heard: np.ndarray, due: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each hit of a run, in order: where the clip would start, the run's place in ``heard``, and its vote."""
        keys = _keys(heard, self._key_letters)
        firsts, ends = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
        counts = np.minimum(ends - firsts, _MOST_HITS_OF_A_KEY)
        rarest = np.argsort(ends - firsts, kind="stable")
        rarest = rarest[(np.cumsum(counts[rarest]) <= _MOST_HITS) & (counts[rarest] > 0)]
        places = [np.empty(0, np.int32)]
        for run in rarest:
            own = self._places[firsts[run] : ends[run]]
            if len(own) > _MOST_HITS_OF_A_KEY:  # a common run keeps the hits around ``due``
                middle = np.searchsorted(own, np.int32(due))
                first = np.clip(middle - _MOST_HITS_OF_A_KEY // 2, 0, len(own) - _MOST_HITS_OF_A_KEY)
                own = own[first : first + _MOST_HITS_OF_A_KEY]
            places.append(own)
        sources = np.repeat(rarest, counts[rarest])
        starts = np.concatenate(places) - sources
        by_start = np.argsort(starts, kind="stable")
        starts, sources = starts[by_start], sources[by_start]
        return starts, sources, np.log(1 + len(self.letters) / counts[sources])

    def _words_in(self, asides: np.ndarray) -> np.ndarray:
        depth = np.zeros(len(self) + 1, np.int32)
        np.add.at(depth, np.searchsorted(self._starts, asides[:, 0]), 1)
        np.add.at(depth, np.searchsorted(self._starts, asides[:, 1]), -1)
        return np.cumsum(depth[:-1]) > 0

    def _is_attached_mark(self, word: int) -> bool:
        return bool(self.optional[word]) and not self._in_label[word] and not re.search(r"\s", self._between(word))

    def _letter_at(self, time_s: float) -> int | None:
        if not self._cues:
            return None
        cue = self._by_time[max(int(np.searchsorted(self._sorted_times_s, time_s, "right")) - 1, 0)]
        return int(self.offsets[self._cue_words[cue]])

    def _cue_of(self, word: int) -> int:
        return int(np.searchsorted(self._cue_words, word, "right")) - 1

    def _between(self, word: int) -> str:
        """The characters between a word and the one before it."""
        start = self._ends[word - 1] if word else 0
        end = self._starts[word] if word < len(self) else len(self._text)
        return self._text[start:end]

    def _joint(self, word: int) -> Joint:
        return joint(self._between(word), word < len(self) and self._text[self._starts[word]].isupper())


def _key_letters(letters: np.ndarray) -> int:
    """Enough to be rare in a text of this length: four or five of an alphabet, two or three of Japanese."""
    shares = np.unique(letters, return_counts=True)[1] / max(len(letters), 1)
    bits = max(-float(shares @ np.log2(shares)), 3)
    return math.ceil(max(math.log2(len(letters) + 1), _LEAST_KEY_BITS) / bits)


def _keys(letters: np.ndarray, length: int) -> np.ndarray:
    keys = np.zeros(max(len(letters) - length + 1, 0), np.uint32)
    for at in range(length):
        keys = keys * np.uint32(2_654_435_761) + letters[at : at + len(keys)]
    return keys
