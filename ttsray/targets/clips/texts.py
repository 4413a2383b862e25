"""The text that a trainer gets: the words as they were said, cleaned as the recipe asks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ttsray.steps.text import cleaning
from ttsray.steps.text.plain import CLEAN_TEXT
from ttsray.store.dataset import StoredDataset
from ttsray.text.words import SPOKEN_TEXT

SPOKEN_WORDS = "spoken_words"


class ClipText(NamedTuple):
    text: str
    transcript: str
    phonemes: str | None


class ClipTexts:
    """The kind ``plain`` stores either a cleaned text or phonemes, of the written form."""

    def __init__(self, dataset: StoredDataset, as_spoken: bool) -> None:
        settings = dataset.info.settings_of(CLEAN_TEXT)
        self._steps = settings["clean"] if settings.get("kind") == "plain" else []
        self.has_own_voice = any(map(cleaning.espeak_voice, self._steps))
        self._has_phonemes = self.has_own_voice or cleaning.ESPEAK in self._steps
        self.columns = ["text"]
        if self._steps:
            self.columns.append(CLEAN_TEXT)
        if as_spoken and cleaning.CORPUS_PINYIN not in self._steps:  # a corpus's own pinyin is what was said already
            self.columns.append(SPOKEN_TEXT)

    def of_row(self, row: Mapping[str, Any]) -> ClipText:
        """From those of ``columns`` that the dataset has."""
        written = (row.get("text") or "").strip()
        said = (row.get(SPOKEN_TEXT) or "").strip() or written
        if said != written:
            return self.of_words(written, said)
        return self._text(written, said, row.get(CLEAN_TEXT))

    def of_words(self, written: str, said: str) -> ClipText:
        if cleaning.ESPEAK in self._steps:  # a layout that wants phonemes makes them, in the clip's language
            return ClipText(said, written, None)
        return self._text(written, said, cleaning.clean_text(said, self._steps))

    def cleaned(self, said: str) -> str:
        """Without making phonemes."""
        return said if self._has_phonemes else cleaning.clean_text(said, self._steps)

    def _text(self, written: str, said: str, cleaned: str | None) -> ClipText:
        return ClipText(said, written, cleaned) if self._has_phonemes else ClipText(cleaned or said, written, None)
