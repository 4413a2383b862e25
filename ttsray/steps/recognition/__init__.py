"""Steps that hear words, and compare them with a transcript."""

from ttsray.steps.recognition.compare import Compare
from ttsray.steps.recognition.guesses import LanguageGuesses
from ttsray.steps.recognition.plausible import Plausible
from ttsray.steps.recognition.whisper import Whisper
from ttsray.steps.step import Part

PARTS: list[type[Part]] = [Whisper, LanguageGuesses, Plausible, Compare]
