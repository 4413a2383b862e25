"""Whether a text says what a recogniser heard, however each of them spells it.

``language`` is any label that ``core.languages`` knows. With another, or None, English numbers and spellings are
understood, and digits may still stand for words.
"""

from ttsray.core.wordmatch.aligning import Difference, differences
from ttsray.core.wordmatch.judging import MOST_CER, Judgement, judge
from ttsray.core.wordmatch.splitting import comparable
from ttsray.core.wordmatch.word import Word

__all__ = ["MOST_CER", "Difference", "Judgement", "Word", "comparable", "differences", "judge"]
