"""Judge each transcript by what was heard. It reads stored columns, so a corrected one needs no recogniser."""

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.languages import code_or_label
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.core.wordmatch import MOST_CER, judge
from ttsray.steps.recognition.whisper import languages_in
from ttsray.steps.step import Batch, Files, Run, Step

_READS = ("text", "asr_text", "asr_language", "duration_s")
_TELLS_LANGUAGE_S = 3  # in a shorter clip, Whisper often mistakes the language


class Compare(Step):
    kind: str = "compare"
    max_cer: float = Field(MOST_CER, ge=0, le=1)

    is_quick = True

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
        """Other words are no evidence if the recogniser may have listened in the wrong language."""
        cer, fault = judge(text or "", heard or "", heard_language, self.max_cer)
        code = code_or_label(label)
        is_other_language = code is not None and code != code_or_label(heard_language)
        is_weak_guess = code is None and duration_s < _TELLS_LANGUAGE_S
        return (None, None) if fault and (is_other_language or is_weak_guess) else (cer, fault)
