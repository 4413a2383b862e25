"""Write a window's words for Whisper, and let its hearing choose among their readings."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ttsray.steps.words.readings import Choice
from ttsray.steps.words.tokens import TokenCoder
from ttsray.text.words import UNSPACED

if TYPE_CHECKING:
    from ttsray.nets.whisper_forced import ForcedText

_FOLLOWING = 3  # tokens after a reading, which show whether it leaves sound unaccounted for
_UNUSUAL = 1.5  # in log-probability: what any reading but the first loses
_FOR_EACH_TOKEN = 0.5  # Whisper seldom spells a number out, so it doubts each token of one
_CANDIDATES, _LEAST_LOGPROB, _LONGEST_WORD = 10, -7.0, 5
_SPACED_LETTER = re.compile(rf"[^\W{UNSPACED}]")


class SpokenText:
    def __init__(self, forced: "ForcedText", coder: TokenCoder, end_token: int) -> None:
        self._forced, self._coder, self._end_token = forced, coder, end_token
        self.words: list[str] = []
        self.tokens: list[list[int]] = []
        """Of each word."""

    def write(self, words: Sequence[Sequence[Choice]], spaces: Sequence[str], has_capitals: bool) -> None:
        """``spaces`` stand before the words."""
        words = [[part for part in word if part.written] for word in words]
        usual = [space + _usual(word) for space, word in zip(spaces, words, strict=True)]
        for number, (word, space) in enumerate(zip(words, spaces, strict=True)):
            opens_sentence = not self.words or self.words[-1].endswith((".", "!", "?"))
            later = "".join(usual[number + 1 : number + _FOLLOWING])
            self._write_word(word, space, later, takes_capital=has_capitals and opens_sentence)

    def _write_word(self, word: Sequence[Choice], space: str, later: str, takes_capital: bool) -> None:
        said, was_changed = "", False
        tokens: list[int] = []
        for place, part in enumerate(word):
            forms = {_after(said, form): bonus for form, bonus in self._forms(part).items()}
            if takes_capital and part.rivals and not any(map(str.isalnum, said)):
                forms = {form[:1].upper() + form[1:]: bonus for form, bonus in forms.items()}
            lead = "" if said else space
            form = self._best(lead, forms, _usual(word[place + 1 :]) + later) if forms else part.written
            if was_changed:
                form = _after(said, form)
            was_changed = form != part.written
            written = self._coder.encode(lead + form)
            self._forced.write(written)
            said += form
            tokens += written
        self.words.append(said.strip())
        self.tokens.append(tokens)

    def _forms(self, part: Choice) -> dict[str, float]:
        """Each with what is added to its score. Empty if the part can only be said as it is written."""
        forms = {form: -_UNUSUAL if place else 0.0 for place, form in enumerate(part.rivals)}
        heard = self._heard(part.written, part.fits) if part.fits else None
        if heard:
            forms.setdefault(heard, -(part.handicap or 0))
        if forms and part.handicap is not None:
            forms[part.written] = -part.handicap
        return forms

    def _best(self, lead: str, forms: dict[str, float], following: str) -> str:
        if len(forms) == 1:
            return next(iter(forms))
        rivals = []
        for form in forms:
            after = [*self._coder.encode(_after(form, following)), self._end_token]
            rivals.append([*self._coder.encode(lead + form), *after[:_FOLLOWING]])
        scores = self._forced.logprobs(rivals) + list(forms.values())
        scores += [_FOR_EACH_TOKEN * len(tokens) for tokens in rivals]
        return list(forms)[scores.argmax()]

    def _heard(self, written: str, fits: Callable[[str], bool]) -> str | None:
        """The likeliest whole word here, if what is ``written`` may stand for it."""
        logprobs = self._forced.next_logprobs()[: self._end_token]
        for first in np.argsort(-logprobs)[:_CANDIDATES].tolist():
            piece = self._coder.decode([first])
            begins_word = piece.startswith(" ") and piece[1:].isalpha()
            begins_alike = not written[0].isalpha() or piece[1:2].casefold() == written[0].casefold()
            if logprobs[first] > _LEAST_LOGPROB and begins_word and begins_alike:
                word = self._finished([first])
                return word if fits(word) else None
        return None

    def _finished(self, tokens: list[int]) -> str:
        while len(tokens) < _LONGEST_WORD:
            token = int(self._forced.next_logprobs(tokens).argmax())
            if token >= self._end_token or not self._coder.decode([token]).isalpha():
                break
            tokens.append(token)
        return self._coder.decode(tokens).strip()


def _usual(parts: Sequence[Choice]) -> str:
    text = ""
    for part in parts:
        text += _after(text, part.rivals[0] if part.rivals and part.handicap is None else part.written)
    return text


def _after(before: str, text: str) -> str:
    """With a space where two words would run together, as those of ``MP3`` or ``H.323``."""
    touches = _SPACED_LETTER.match(before.rstrip(".,:")[-1:]) and _SPACED_LETTER.match(text)
    return f" {text}" if touches else text
