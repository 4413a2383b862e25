"""One clip's words: share them among Whisper's windows, choose their readings, and place them in time."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Indel

from ttsray.core.errors import Rejection
from ttsray.nets.device import float32_mode
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper import WhisperNet
from ttsray.nets.whisper_forced import ForcedText
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.recognition.whisper import windows
from ttsray.steps.words.numerals import numerals_of
from ttsray.steps.words.parts import WordPart, parts_of
from ttsray.steps.words.pauses import FRAME_S, find_pauses
from ttsray.steps.words.readings import choices
from ttsray.steps.words.spoken import SpokenText
from ttsray.steps.words.timing import place_parts
from ttsray.steps.words.tokens import TokenCoder
from ttsray.steps.words.unwritten import SHORT_WORD, SkippedWords, longest_unwritten, spare_speech
from ttsray.text.chinese import in_script
from ttsray.text.languages import code_of
from ttsray.text.wordmatch import comparable
from ttsray.text.words import UNSPACED, word_spans

_MOST_CHARS_PER_S, _SPARE_CHARS = 60, 500  # English is read at about 15
_UNSPACED = re.compile(rf"\W*[{UNSPACED}]")


class AlignedText(NamedTuple):
    words: list[str]
    word_starts_s: np.ndarray
    word_ends_s: np.ndarray
    spoken_words: list[str]
    spoken_text: str
    unwritten_s: float


class Aligner:
    def __init__(self, model: WhisperModel, net: WhisperNet, detect: Callable[[np.ndarray], np.ndarray]) -> None:
        self._model, self._net, self._detect = model, net, detect
        self._coder = TokenCoder(model.pieces())
        self._skipped = SkippedWords(self._coder, model.vocabulary)
        net.encoder.expects_reuse = True

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        with self._net.encoder.last_use(), torch.inference_mode(), float32_mode("ieee"):
            yield

    def align(self, wave: np.ndarray, text: str, language: str | None) -> AlignedText | Rejection:
        """Without a ``language`` that Whisper knows, it chooses one."""
        duration_s = len(wave) / RATE
        if len(text) > _SPARE_CHARS + _MOST_CHARS_PER_S * duration_s:
            return Rejection("text_too_long", f"nobody says {len(text):,} characters in {duration_s:.1f} s")
        waves = windows(wave)
        code = self._code(language, waves)
        language = language or code
        spans = word_spans(text)
        words = [text[start:end] for start, end in spans]
        spaces = [text[end:start] for (_, end), (start, _) in itertools.pairwise([(0, 0), *spans])]
        rivals = choices(words, numerals_of(language))

        spoken, times, unwritten, offset_s = [], [], [], 0.0
        for window, own in zip(waves, self._shares(waves, words, code), strict=True):
            forced = self._forced(window, code)
            said = SpokenText(forced, self._coder, self._model.vocabulary.end)
            said.write(rivals[own], _as_whisper_spaces(spaces[own], words[own]), has_capitals=text != text.lower())
            frames, left_out = self._place(forced, said.tokens, find_pauses(window, self._detect(window)))
            spoken += said.words
            times.append(offset_s + frames * FRAME_S)
            unwritten.append(left_out * FRAME_S)
            offset_s += len(window) / RATE
        latest_s = np.floor(duration_s * 1000) / 1000  # rounded down, so that no time passes the end as a float32
        starts_s, ends_s = np.minimum(np.concatenate(times), latest_s).T
        spoken = _in_script(spoken, language)
        spoken_text = "".join(space + word for space, word in zip(spaces, spoken, strict=True)).strip()
        return AlignedText(words, starts_s, ends_s, spoken, spoken_text, max(unwritten))

    def _code(self, language: str | None, waves: list[np.ndarray]) -> str:
        model, code = self._model, code_of(language)
        if code and code in model.languages:
            return code
        return model.own_language or model.likeliest_language(self._net, waves)

    def _forced(self, wave: np.ndarray, code: str) -> ForcedText:
        vocabulary = self._model.vocabulary
        prompt = vocabulary.prompt(vocabulary.languages[code] if vocabulary.languages else None)
        return ForcedText(self._net, wave, prompt, self._model.alignment_heads)

    def _shares(self, waves: list[np.ndarray], words: list[str], code: str) -> list[slice]:
        """The words of each window. Where there are several, what Whisper hears in them tells."""
        if len(waves) == 1:
            return [slice(None)]
        decoded = self._net.recognise(waves, [self._model.vocabulary.languages.get(code)] * len(waves))
        heard = [_sound(self._coder.decode(window.tokens), code) for window in decoded]
        written = [_sound(word, code) for word in words]
        in_heard, in_written = [0], [0]
        for match in Indel.opcodes("".join(heard), "".join(written)).as_matching_blocks():
            if match.size != 1:  # single letters match by chance
                in_heard += [match.a, match.a + match.size]
                in_written += [match.b, match.b + match.size]
        letters = np.interp(np.cumsum([len(text) for text in heard[:-1]]), in_heard, in_written)
        sizes = np.array([len(word) for word in written])
        middles = np.cumsum(sizes) - sizes / 2
        edges = [0, *np.searchsorted(middles, letters).tolist(), len(words)]
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    def _place(self, forced: ForcedText, words: list[list[int]], pauses: np.ndarray) -> tuple[np.ndarray, int]:
        """Each word's first frame and its end, and the frames of unwritten speech."""
        parts: list[WordPart] = []
        is_said: list[bool] = []
        counts = [0]
        for tokens in words:
            own, said = parts_of(tokens, self._coder)
            parts += own
            is_said += said
            counts.append(len(parts))
        gaps = np.array(counts)  # before each word and after the last, as places among the parts

        times = place_parts(forced.attention()[is_said], parts, pauses)
        unwritten = longest_unwritten(parts, times)
        if unwritten < SHORT_WORD and self._skipped.are_heard(forced, words, spare_speech(parts, times)[gaps]):
            unwritten = SHORT_WORD
        return np.stack([times.starts[gaps[:-1]], times.ends[gaps[1:] - 1]], 1), unwritten


def _as_whisper_spaces(spaces: Sequence[str], words: Sequence[str]) -> list[str]:
    """One space for any run of them, and one before the first word, unless its script has none."""
    first = ["" if _UNSPACED.match(word) else " " for word in words[:1]]
    return first + [" " if space else "" for space in spaces[1:]]


def _sound(text: str, code: str) -> str:
    return "".join(word.sound for word in comparable(text, code))


def _in_script(words: list[str], language: str) -> list[str]:
    """Together, since a character's other form can depend on its neighbours."""
    text = in_script("".join(words), language)
    edges = list(itertools.accumulate(map(len, words), initial=0))
    if len(text) != edges[-1]:
        return [in_script(word, language) for word in words]
    return [text[start:end] for start, end in itertools.pairwise(edges)]
