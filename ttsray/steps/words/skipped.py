"""Reject a clip of which the recogniser skipped a whole phrase. It reads stored columns, so its limit costs nothing."""

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.step import Files, Run, Step
from ttsray.text.chinese import in_script
from ttsray.text.words import UNWRITTEN_S, UNWRITTEN_SPEECH

_READS = (UNWRITTEN_S, "duration_s", "text", "asr_text")


class SkippedSpeech(Step):
    """A text from a book or from the user is theirs to mend, so such a clip stays, with its flag."""

    kind: str = "skipped-speech"
    max_unwritten_s: float

    is_quick = True

    def inputs(self) -> list[str]:
        return list(_READS)

    def outputs(self) -> list[Column]:
        return [Column("unwritten_share", "float32", role="measure")]

    def load(self, files: Files, device: str) -> Run:
        return lambda batch: {"unwritten_share": list(map(self._judge, *(batch[name] for name in _READS)))}

    def _judge(self, unwritten_s: float, duration_s: float, text: str, heard: str) -> float | Rejection:
        if unwritten_s > self.max_unwritten_s and _is_as_heard(text, heard):
            return Rejection(
                UNWRITTEN_SPEECH, f'Whisper wrote "{text}", which leaves out {unwritten_s:.1f} s of speech'
            )
        return unwritten_s / duration_s


def _is_as_heard(text: str, heard: str) -> bool:
    """In either Chinese script."""
    return text == heard or text in (in_script(heard, "zh"), in_script(heard, "zh-TW"))
