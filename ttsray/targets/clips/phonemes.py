"""For trainers that read IPA, with the symbols that VITS and StyleTTS2 share."""

import itertools
import re
import string
from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa

from ttsray.core.batching import batched
from ttsray.core.digest import digest
from ttsray.steps.text import espeak
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import HAN
from ttsray.targets.clips.rows import ClipList, ExportClip
from ttsray.targets.export.memo import Memo
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.spool import Spool, load_rows

_MEMO_NAME = ".ttsray_phonemes"
_PHONEMES = pa.schema({"phonemes": pa.string()})
_TEXTS = pa.schema({"id": "string", "name": "string", "voice": "string", "text": "string", "duration_s": "float64"})
"""``name`` is the text's key in the memo."""
_JOB_TEXTS = 100
_BRACKETS = str.maketrans("", "", "()[]{}")
_UNKNOWN = re.compile(
    f"[^{string.ascii_letters} !\"',.:;?¡«»¿—“”…æçðøħŋœǀ-ǃɐ-ɨɪ-ɶɸ-ɻɽɾʀ-ʄʈ-ʒʔʕʘʙʛ-ʝʟʡʢʤʧʰ-ʲʴʷʼˈˌːˑ˞ˠˤ\u0329βθχᵻ↑-↓↗↘ⱱ]"
)


class PhonemeLayout(ClipLayout):
    most_symbols: ClassVar[int]

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        self.needs_language = not self.texts.has_own_voice
        self._memo = Memo(self.to / _MEMO_NAME, _PHONEMES)
        self.database.add("used", _TEXTS.empty_table().select(["name"]))

    def spelled(self, clip: ExportClip) -> str:
        """What espeak-ng is given."""
        return clip.text

    def prepare(self) -> None:
        """Phonemes that the recipe made stay. The rest cost more than cutting does, so the folder remembers them."""
        database, memo = self.database, self._memo
        if not database.value("SELECT bool_or(phonemes IS NULL) FROM clips"):
            return
        memo.load(database, "known")
        load_rows(database, "texts", _TEXTS, self._texts())
        if database.create("lacking", "FROM texts ANTI JOIN known USING (name)"):
            self._speak_lacking(memo)
            memo.load(database, "known")
        database.create("spoken", "SELECT id, phonemes FROM texts JOIN known USING (name)")
        database.create(
            "clips",
            """SELECT clips.* REPLACE (coalesce(clips.phonemes, spoken.phonemes) AS phonemes)
            FROM clips LEFT JOIN spoken USING (id)""",
        )
        database.create("used", "FROM used UNION ALL SELECT name FROM texts")

    def plan(self) -> None:
        super().plan()
        if self._memo.lines:
            used = Spool(self.database, "FROM known SEMI JOIN used USING (name)")
            if len(used) < self._memo.lines:
                self._memo.replace(used)

    def text_fill(self, clip: ExportClip) -> float:
        return len(self.symbols(clip)) / self.most_symbols

    def _texts(self) -> Iterator[tuple[str, str, str, str, float]]:
        version = espeak.version()
        for clip in ClipList(self.database):
            voice = espeak.voice_for(clip.tag) if clip.phonemes is None else None
            if voice:
                text = self.spelled(clip)
                yield clip.id, digest(version, voice, text), voice, text, clip.duration_s

    def _speak_lacking(self, memo: Memo) -> None:
        ((count, audio_s),) = self.database.rows("SELECT count(*), sum(duration_s) FROM lacking")
        self.request.begin("Making phonemes", count, audio_s, count)
        for table in Spool(self.database, "FROM lacking ORDER BY voice, id").tables():
            jobs: list[list[dict[str, Any]]] = []
            for _, rows in itertools.groupby(table.to_pylist(), lambda row: row["voice"]):
                jobs += batched(rows, _JOB_TEXTS)
            for job, texts in zip(jobs, self.request.map(_speak, jobs), strict=True):
                memo.add((row["name"], text) for row, text in zip(job, texts, strict=True))
                self.request.progress.advance(len(job), sum(row["duration_s"] for row in job))

    def symbols(self, clip: ExportClip) -> str:
        """The phonemes, less what the trainer has no symbol for."""
        return " ".join(_UNKNOWN.sub("", clip.phonemes or "").split())

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.phonemes is None:
            return super().unfit(clip) or f"espeak-ng has no voice for the language {clip.tag}"
        if clip.language and clip.language_code not in ("zh", "yue") and HAN.search(clip.text):
            return "espeak-ng cannot read Chinese characters in this language"
        return super().unfit(clip) or (None if self.symbols(clip) else "the text gives no phoneme")

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        yield from super().warnings(clip)
        for symbol in set(_UNKNOWN.findall((clip.phonemes or "").translate(_BRACKETS))):
            yield f"{self.trainer} has no symbol for U+{ord(symbol):04X} {symbol!r}, so the phonemes lack it"


def _speak(job: list[dict[str, Any]]) -> list[str]:
    return espeak.phonemes([row["text"] for row in job], job[0]["voice"])
