"""Judge each transcript by what was heard. It reads stored columns, so a corrected one needs no recogniser."""

import unicodedata
from collections import Counter

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.steps.recognition.whisper import languages_in
from ttsray.steps.step import Batch, Files, Run, Step
from ttsray.text.languages import code_or_label
from ttsray.text.wordmatch import MOST_CER, judge

_READS = ("text", "asr_text", "asr_language", "duration_s")
_TELLS_LANGUAGE_S = 3  # in a shorter clip, Whisper often mistakes the language
_LEAST_SCRIPT_SHARE = 0.15  # less is a name or a symbol


class Compare(Step):
    kind: str = "compare"
    max_cer: float = Field(MOST_CER, ge=0, le=1)

    is_quick = True
    version = 2

    def inputs(self) -> list[str]:
        return [LANGUAGE_CODE, *_READS]

    def outputs(self) -> list[Column]:
        return [Column("cer", "float32", role="measure"), Column("transcript_fault", "string", role="measure")]

    def load(self, files: Files, device: str) -> Run:
        def run(batch: Batch) -> Batch:
            columns = (batch[name] for name in _READS)
            judged = list(map(self._judge, languages_in(batch), *columns))
            return {"cer": [cer for cer, _ in judged], "transcript_fault": [fault for _, fault in judged]}

        return run

    def _judge(
        self, label: str | None, text: str | None, heard: str | None, heard_language: str | None, duration_s: float
    ) -> tuple[float | None, str | None]:
        """Other words are no evidence if the recogniser may have listened in the wrong language or script."""
        cer, fault = judge(text or "", heard or "", heard_language, self.max_cer)
        code = code_or_label(label)
        is_other_language = code is not None and code != code_or_label(heard_language)
        is_weak_guess = code is None and duration_s < _TELLS_LANGUAGE_S
        if fault and (is_other_language or is_weak_guess or _differ_in_script(text or "", heard or "")):
            return None, None
        return cer, fault


def _differ_in_script(text: str, heard: str) -> bool:
    """Whether one uses a script that the other lacks, as kanji against kana alone, or Cyrillic against Latin."""
    ours, theirs = _letters_by_script(text), _letters_by_script(heard)
    if not ours or not theirs:
        return False
    for one, other in ((ours, theirs), (theirs, ours)):
        unmatched = sum(count for script, count in one.items() if script not in other)
        if unmatched >= _LEAST_SCRIPT_SHARE * one.total():
            return True
    return False


def _letters_by_script(text: str) -> Counter[str]:
    """A letter's name starts with its script. The two kana are compared as one, and modifier letters have none."""
    letters = (char for char in unicodedata.normalize("NFKC", text) if char.isalpha())
    names = (unicodedata.name(char, "UNNAMED") for char in letters if unicodedata.category(char) != "Lm")
    return Counter(name.split()[0].replace("KATAKANA", "HIRAGANA") for name in names)
