"""A clip's own words in a script, or why it has none."""

from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ttsray.core.wordmatch import comparable, judge
from ttsray.core.wordmatch.aligning import aligned, joined
from ttsray.steps.matching.index import Index
from ttsray.steps.matching.tracing import trace

_EVIDENCE = {"equal": -1.0, "replace": 1.0, "insert": 1.0, "delete": 1.0}
_MOST_EVIDENCE = 7


class Found(NamedTuple):
    text: str
    cer: float
    speakers: list[str]
    fault: str | None


def find(index: Index, heard: str, language: str | None, start_s: float, most_cer: float) -> Found:
    if not (words := comparable(heard, language)) or not len(index):
        return Found("", 1.0, [], "it has no words" if words else "no words were heard")
    passages = trace(index, words, start_s)
    if not all(passage.written for passage in passages):
        return Found("", 1.0, [], "nothing like it is written")
    written = [passage.written for passage in passages]
    text = index.wording(written)
    cer, fault = judge(text, heard, language, most_cer)
    fault = fault or _other_stretch(text, heard, language)
    return Found(text, cer, index.speakers(written), fault)


def _other_stretch(text: str, heard: str, language: str | None) -> str | None:
    """A long clip can hide a phrase that differs. A misheard one keeps half of its letters, and another does not."""
    evidence = 0.0
    for step in Levenshtein.opcodes(*map(joined, aligned(text, heard, language))):
        letters = max(step.src_end - step.src_start, step.dest_end - step.dest_start)
        if (evidence := max(evidence + _EVIDENCE[step.tag] * letters, 0)) > _MOST_EVIDENCE:
            return "a phrase differs"
    return None
