"""Judge each transcript by what was heard. It reads stored columns, so a corrected one needs no recogniser."""

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.wordmatch import MOST_CER, judge
from ttsray.steps.step import Batch, Files, Run, Step


class Compare(Step):
    kind: str = "compare"
    max_cer: float = Field(MOST_CER, ge=0, le=1)

    is_quick = True

    def inputs(self) -> list[str]:
        return ["text", "asr_text", "asr_language"]

    def outputs(self) -> list[Column]:
        return [Column("cer", "float32", role="measure"), Column("transcript_fault", "string", role="measure")]

    def load(self, files: Files, device: str) -> Run:
        def run(batch: Batch) -> Batch:
            rows = zip(batch["text"], batch["asr_text"], batch["asr_language"], strict=True)
            judged = [judge(text or "", heard or "", language, self.max_cer) for text, heard, language in rows]
            return {"cer": [each.cer for each in judged], "transcript_fault": [each.fault for each in judged]}

        return run
