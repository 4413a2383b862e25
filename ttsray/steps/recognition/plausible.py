"""Reject what Whisper is likely to have made up. It reads stored columns, so its limits can change at no cost."""

import re
import zlib

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.step import Batch, Files, Run, Step
from ttsray.text.wordmatch import comparable

_READS = ("asr_text", "asr_language", "asr_logprob", "asr_no_speech", "asr_ended", "duration_s")
_SOUND_NOTE = re.compile(r"(\s*(\[[^\]]*\]|\([^)]*\)|（[^）]*）|\*[^*]*\*|♪[^♪]*♪)\W*)+")
# Whisper learnt these from the ends of subtitle files, and writes them over silence and music.
_CREDITS = re.compile(
    r"amara\.org|subtitles by|sous-titr\w+ (par|réalisés|société|st')|untertitel\w* (de[rs]|im auftrag|von)"
    r"|subtítulos (por|realizados)|sottotitoli (creati|a cura|e revisione)|редактор субтитров"
    r"|субтитры (сделал|создавал|подогнал)|字幕(由|by|志愿者|製作|制作)",
    re.IGNORECASE,
)
# People say these too, so they count only alone, and in a clip that is too long for them.
_FAREWELLS = re.compile(
    r"\W*(you|bye|thank you( very much| so much)?|thank(s| you) for watching|please subscribe|продолжение следует"
    r"|gracias( por ver( el v[ií]deo)?)?|merci( d'avoir regardé( cette vidéo)?)?|vielen dank|grazie( a tutti)?"
    r"|ご視聴ありがとうございました|[谢謝]{2}(大家|观看|觀看)?|시청해 ?주셔서 감사합니다)\W*",
    re.IGNORECASE,
)
_SYLLABLE = re.compile("[\u3040-\ud7af]")  # Japanese and Korean: one such character counts as two letters
_FAREWELL_S = 2.5
_SPARE_S = 1.0  # a clip's silent edges


class Plausible(Step):
    kind: str = "plausible"
    min_logprob: float = Field(-1.0, le=0)
    max_no_speech: float = Field(0.6, ge=0, le=1)
    max_repetition: float = Field(2.4, gt=0)
    """How many times smaller zlib may make the text."""
    min_rate: float = Field(5.0, ge=0)
    max_rate: float = Field(35.0, gt=0)
    """Letters a second. English is read at about 13. Far fewer mean that Whisper left words out, or heard none."""

    is_quick = True

    def inputs(self) -> list[str]:
        return list(_READS)

    def outputs(self) -> list[Column]:
        return [Column("asr_repetition", "float32", role="measure")]

    def load(self, files: Files, device: str) -> Run:
        def run(batch: Batch) -> Batch:
            return {"asr_repetition": list(map(self._judge, *(batch[name] for name in _READS)))}

        return run

    def _judge(
        self, text: str | None, language: str, logprob: float, no_speech: float, ended: bool, duration_s: float
    ) -> float | Rejection:
        text = text or ""
        words, repetition = comparable(text, language), _repetition(text)
        letters = sum(len(word.sound) + len(_SYLLABLE.findall(word.sound)) for word in words)
        # A number in a script without spaces, or in another language, is shorter than its sound here.
        written = sum(min(len(word.sound), 4 * (word.end - word.start)) for word in words)
        said = f'Whisper wrote "{text[:80]}{"…" * (len(text) > 80)}"'
        if not ended or repetition > self.max_repetition:
            return Rejection("repeated_text", f"{said}, and {'repeats itself' if ended else 'found no end'}")
        if not letters or _SOUND_NOTE.fullmatch(text):
            return Rejection("no_words", said)
        if no_speech > self.max_no_speech:
            return Rejection("invented_text", f"{said}, and puts the chance of no speech at {no_speech:.0%}")
        if _CREDITS.search(text) or (duration_s > _FAREWELL_S and _FAREWELLS.fullmatch(text)):
            return Rejection("invented_text", f"{said}, as it does over silence and music")
        if letters < self.min_rate * (duration_s - _SPARE_S) or written > self.max_rate * max(duration_s, _SPARE_S):
            return Rejection("invented_text", f"{said}, which does not fit {duration_s:.1f} s of speech")
        if logprob < self.min_logprob:
            return Rejection("low_confidence", f"{said}, at a log-probability of {logprob:.2f} a token")
        return repetition


def _repetition(text: str) -> float:
    """A byte for each character, or scripts that take three would look repetitive to zlib."""
    codes = {char: index % 256 for index, char in enumerate(dict.fromkeys(text))}
    return len(text) / len(zlib.compress(bytes(codes[char] for char in text)))
