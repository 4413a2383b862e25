"""Whether a text says what a recogniser heard, however each of them spells it.

``language`` is any label that ``text.languages`` knows. With another, or None, English numbers and spellings are
understood, and digits may still stand for words.
"""

from ttsray.text.wordmatch.aligning import Difference, differences
from ttsray.text.wordmatch.judging import MOST_CER, Judgement, judge
from ttsray.text.wordmatch.splitting import comparable
from ttsray.text.wordmatch.word import Word

__all__ = ["MOST_CER", "Difference", "Judgement", "Word", "comparable", "differences", "judge"]
