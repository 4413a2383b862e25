"""Steps that hear words, and compare them with a transcript."""

from ttsray.steps.step import Part

PARTS: list[type[Part]] = []
