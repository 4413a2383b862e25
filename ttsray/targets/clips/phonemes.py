"""For trainers that read IPA, with the symbols that VITS and StyleTTS2 share."""

import functools
import re
import string
from collections import defaultdict
from collections.abc import Iterator

from ttsray.core.digest import digest
from ttsray.steps.text import espeak
from ttsray.targets.clips import languages
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.rows import Clip
from ttsray.targets.clips.written import Memo

_MEMO_NAME = ".ttsray_phonemes"
_JOB_TEXTS = 100
_VOICES = {"en": espeak.DEFAULT_VOICE, "zh": "cmn-latn-pinyin"}
_BRACKETS = str.maketrans("", "", "()[]{}")
_UNKNOWN = re.compile(
    f"[^{string.ascii_letters} !\"',.:;?¡«»¿—“”…æçðøħŋœǀ-ǃɐ-ɨɪ-ɶɸ-ɻɽɾʀ-ʄʈ-ʒʔʕʘʙʛ-ʝʟʡʢʤʧʰ-ʲʴʷʼˈˌːˑ˞ˠˤ\u0329βθχᵻ↑-↓↗↘ⱱ]"
)


class PhonemeLayout(ClipLayout):
    needs_language = True

    def spelled(self, clip: Clip) -> str:
        """What espeak-ng is given."""
        return clip.text

    def prepare(self, clips: list[Clip]) -> None:
        """Phonemes that the recipe made stay. The rest cost more than cutting does, so the folder remembers them."""
        if not (clips := [clip for clip in clips if clip.phonemes is None]):
            return
        version, memo = espeak.version(), Memo(self.to / _MEMO_NAME)
        keys: dict[Clip, str] = {}
        lacking: dict[str, list[Clip]] = defaultdict(list)
        for clip in clips:
            if voice := _voice(clip.tag):
                keys[clip] = digest(version, voice, self.spelled(clip))
                lacking[voice] += [] if keys[clip] in memo.values else [clip]
        jobs = [
            (voice, own[at : at + _JOB_TEXTS])
            for voice, own in lacking.items()
            for at in range(0, len(own), _JOB_TEXTS)
        ]
        if due := [clip for own in lacking.values() for clip in own]:
            self.request.begin("Making phonemes", len(due), sum(clip.duration_s for clip in due), len(due))
        spoken = self.request.map(_speak, [(voice, list(map(self.spelled, own))) for voice, own in jobs])
        for texts, (_, own) in zip(spoken, jobs, strict=True):
            memo.add({keys[clip]: text for clip, text in zip(own, texts, strict=True)})
            self.request.progress.advance(len(own), sum(clip.duration_s for clip in own))
        for clip, key in keys.items():
            clip.phonemes = memo.values[key]
        memo.keep(set(keys.values()))

    def symbols(self, clip: Clip) -> str:
        """The phonemes, less what the trainer has no symbol for."""
        return " ".join(_UNKNOWN.sub("", clip.phonemes or "").split())

    def unfit(self, clip: Clip) -> str | None:
        if clip.phonemes is None:
            return super().unfit(clip) or f"espeak-ng has no voice for the language {clip.tag}"
        return super().unfit(clip) or (None if self.symbols(clip) else "the text gives no phoneme")

    def doubts(self, clip: Clip) -> Iterator[str]:
        yield from super().doubts(clip)
        for symbol in set(_UNKNOWN.findall((clip.phonemes or "").translate(_BRACKETS))):
            yield f"{self.trainer} has no symbol for U+{ord(symbol):04X} {symbol!r}, so the phonemes lack it"
        if clip.spoken not in ("zh", "yue") and languages.HAN.search(clip.text):
            yield "espeak-ng cannot read Chinese characters in this language"


@functools.cache
def _voice(tag: str) -> str | None:
    spoken = tag.partition("-")[0]
    choices = [_VOICES["zh"]] if spoken == "zh" else [_VOICES.get(tag, tag), _VOICES.get(spoken, spoken)]
    return next(filter(espeak.has_voice, choices), None)


def _speak(job: tuple[str, list[str]]) -> list[str]:
    return espeak.phonemes(job[1], job[0])
