"""Speech that a text lacks. All times are frames.

Between two pauses, or where it makes a word far too long, the times alone show it. A filler or a repeated word inside
running speech only makes its neighbours a little long, as drawing them out would. There Whisper decides. It has learnt
to skip both, but expects them once it has read some.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ttsray.nets.whisper_shapes import Vocabulary
from ttsray.steps.words.parts import FILLER, WordPart
from ttsray.steps.words.timing import PartTimes
from ttsray.steps.words.tokens import TokenCoder

if TYPE_CHECKING:
    from ttsray.nets.whisper_forced import ForcedText

SHORT_WORD = 15
"""How long a skipped word is taken to last, since its edges are unknown. It is enough for the flag."""

_DRAWN_OUT, _SLACK = 1.4, 18  # a word may last so many times what its letters take, and so much more
_BEFORE_PAUSE = 12  # and a phrase's last word so much more again
_NAME_OF_A_LETTER = 4  # in letters: it is a stressed syllable

_HESITANT_TEXT = " Um, so uh we we, uh, I, I think, um, that's it."  # what Whisper is told came before the clip
_FILLERS = (" um", " Um", " uh", " Uh", " erm", " euh", " äh", " eh", " Eh", "嗯", "呃")
_REPEATED_WORDS = 3  # a false start goes back so far
_LEAST_SPARE, _MOST_SPARE = 8, 32  # more tells no more
_SPARE_FOR_A_NAT = 8  # so much makes a hesitation e times as likely
_POSSIBLE_LOGPROB, _LIKELY_LOGPROB = -4.5, -0.5  # without that text, and after it
_OPENING_BIAS = 1.0  # in log-probability: Whisper expects any hesitant clip to open with a filler


def longest_unwritten(parts: Sequence[WordPart], times: PartTimes) -> int:
    """The most speech in one place that lies outside the words, or that no word could be drawn out to."""
    if not parts:
        return int(times.speech_between.max())
    ends_phrase = np.append(times.starts[1:] > times.ends[:-1], True)
    excess = times.speech_within - _DRAWN_OUT * _usual_lengths(parts, times) - _BEFORE_PAUSE * ends_phrase
    excess[[part.is_filler for part in parts]] = 0
    # A start that is found late makes one word long and its neighbour short.
    padded = np.pad(excess, 1, constant_values=-np.inf)
    with_neighbour = excess + np.maximum(padded[:-2], padded[2:])
    is_too_long = (excess > _SLACK) & (with_neighbour > _SLACK / 2)
    return int(excess[is_too_long].max(initial=times.speech_between.max()))


def spare_speech(parts: Sequence[WordPart], times: PartTimes) -> np.ndarray:
    """Before each part and after the last: the speech of the two neighbours, beyond what their letters take."""
    if not parts:
        return times.speech_between
    over = np.pad(times.speech_within - _usual_lengths(parts, times), 1)
    return over[:-1] + times.speech_between + over[1:]


def _usual_lengths(parts: Sequence[WordPart], times: PartTimes) -> np.ndarray:
    """What each part's letters take at the clip's pace."""
    sizes = np.array([part.letters + 1 for part in parts])
    pace = float(np.median(times.speech_within / sizes))
    is_spelled = np.array([part.may_be_spelled for part in parts])
    is_spelled &= is_spelled.mean() < 0.5  # some corpora are written in capitals throughout
    return pace * sizes * np.where(is_spelled, _NAME_OF_A_LETTER, 1)


class SkippedWords:
    """Whether Whisper hears a word that a text lacks, at a gap between its words that has speech to spare."""

    def __init__(self, coder: TokenCoder, vocabulary: Vocabulary) -> None:
        self._coder, self._end_token = coder, vocabulary.end
        self._hesitant = [vocabulary.no_speech - 1, *coder.encode(_HESITANT_TEXT)]  # it begins with <|startofprev|>
        self._fillers = {tokens[0] for tokens in map(coder.encode, _FILLERS) if len(tokens) == 1}

    def are_heard(self, forced: "ForcedText", words: Sequence[list[int]], spare: np.ndarray) -> bool:
        """``words`` are the tokens that were written. ``spare`` is for the gap before each word, and after the last."""
        texts = ["", *map(self._coder.decode, words), ""]
        is_filler = np.array([bool(FILLER.fullmatch(text)) for text in texts])
        gaps = np.flatnonzero((spare >= _LEAST_SPARE) & ~is_filler[:-1] & ~is_filler[1:]).tolist()
        if not gaps:
            return False
        doubtful = []
        for gap, logprobs in _logprobs_at(gaps, forced, words):
            if spare[gap] >= SHORT_WORD and self._is_sure_of_another_word(logprobs, written=texts[gap + 1]):
                return True
            if self._hesitation(logprobs, words, gap, spare[gap]) > _POSSIBLE_LOGPROB:
                doubtful.append(gap)
        if not doubtful:
            return False

        # A pass of its own, since the hesitant text would also move the words' times. Fluent speech seldom needs it.
        hesitant = forced.after(self._hesitant)
        for word in words[: doubtful[-1]]:
            hesitant.write(word)
        return any(
            self._hesitation(logprobs, words, gap, spare[gap]) > _LIKELY_LOGPROB
            for gap, logprobs in _logprobs_at(doubtful, hesitant, words)
        )

    def _hesitation(self, logprobs: np.ndarray, words: Sequence[list[int]], gap: int, spare: float) -> float:
        """The log-probability of a filler or of a word said again, raised by the speech that is left for it."""
        repeats = [word[0] for word in words[max(gap - _REPEATED_WORDS, 0) : gap]]
        written = words[gap][0] if gap < len(words) else self._end_token
        logprob = np.logaddexp.reduce(logprobs[sorted({*self._fillers, *repeats} - {written})])
        if gap == 0:
            logprob -= _OPENING_BIAS
        return float(logprob + min(spare, _MOST_SPARE) / _SPARE_FOR_A_NAT)

    def _is_sure_of_another_word(self, logprobs: np.ndarray, written: str) -> bool:
        token = int(logprobs.argmax())
        if token >= self._end_token or np.exp(logprobs[token]) < 0.5:
            return False
        heard = self._coder.decode([token])
        if not (heard.startswith(" ") and heard[1:].isalpha()):
            return False
        # Beside digits, or a word that begins alike, it is more often the written word in another spelling.
        initial = next(filter(str.isalnum, written), "")
        return not initial.isdecimal() and heard[1].casefold() != initial.casefold()


def _logprobs_at(gaps: list[int], forced: "ForcedText", words: Sequence[list[int]]) -> list[tuple[int, np.ndarray]]:
    places = np.cumsum([0, *map(len, words)])[gaps].tolist()
    return list(zip(gaps, forced.logprobs_at(places), strict=True))
