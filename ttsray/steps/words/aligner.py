"""One clip's words: share them among Whisper's windows, choose their readings, and place them in time."""

import contextlib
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
from ttsray.steps.words.pauses import FRAME_S, find_pauses
from ttsray.steps.words.readings import choices
from ttsray.steps.words.spoken import SpokenText
from ttsray.steps.words.timing import WordPart, place_pieces
from ttsray.steps.words.tokens import TokenCoder
from ttsray.text.chinese import in_script
from ttsray.text.languages import code_of
from ttsray.text.wordmatch import comparable
from ttsray.text.words import UNSPACED, word_spans

_MOST_CHARS_PER_S, _SPARE_CHARS = 60, 500  # English is read at about 15
_UNSPACED = re.compile(rf"\W*[{UNSPACED}]")
_FILLER = re.compile(r"\W*(u+[hm]+|e+h+m*|erm|h?m{2,}|a+h+|äh+m?|h?euh|э+м*|嗯|呃)\W*", re.IGNORECASE)
_INITIALS = re.compile(r"[A-ZА-Я]\.?[A-ZА-Я]")
_BREAK = re.compile(r"[\s\-–—…/.,;:]")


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
        parts = windows(wave)
        code = self._code(language, parts)
        language = language or code
        spans = word_spans(text)
        words = [text[start:end] for start, end in spans]
        spaces = [text[last:start] for (_, last), (start, _) in zip([(0, 0), *spans], spans, strict=False)]
        rivals = choices(words, numerals_of(language))

        spoken, times, unwritten, offset_s = [], [], [], 0.0
        for part, own in zip(parts, self._shares(parts, words, code), strict=True):
            forced = self._forced(part, code)
            said = SpokenText(forced, self._coder, self._model.vocabulary.end)
            said.write(rivals[own], _as_whisper_spaces(spaces[own], words[own]), has_capitals=text != text.lower())
            frames, left_out = self._place(forced.attention(), said.tokens, find_pauses(part, self._detect(part)))
            spoken += said.words
            times.append(offset_s + frames * FRAME_S)
            unwritten.append(left_out * FRAME_S)
            offset_s += len(part) / RATE
        starts_s, ends_s = np.minimum(np.concatenate(times), np.floor(duration_s * 1000) / 1000).T
        spoken = _in_script(spoken, language)
        spoken_text = "".join(space + word for space, word in zip(spaces, spoken, strict=True)).strip()
        return AlignedText(words, starts_s, ends_s, spoken, spoken_text, max(unwritten))

    def _code(self, language: str | None, parts: list[np.ndarray]) -> str:
        model, code = self._model, code_of(language)
        if code and code in model.languages:
            return code
        return model.own_language or model.likeliest_language(self._net, parts)

    def _forced(self, wave: np.ndarray, code: str) -> ForcedText:
        vocabulary = self._model.vocabulary
        language = [vocabulary.languages[code]] if vocabulary.languages else []
        return ForcedText(self._net, wave, [vocabulary.start, *language, *vocabulary.task], self._model.alignment_heads)

    def _shares(self, parts: list[np.ndarray], words: list[str], code: str) -> list[slice]:
        """The words of each window. Where there are several, what Whisper hears in them tells."""
        if len(parts) == 1:
            return [slice(None)]
        decoded = self._net.recognise(parts, [self._model.vocabulary.languages.get(code)] * len(parts))
        heard = [_sound(self._coder.decode(window.tokens), code) for window in decoded]
        written = [_sound(word, code) for word in words]
        blocks = Indel.opcodes("".join(heard), "".join(written)).as_matching_blocks()
        # Single letters match by chance.
        pairs = [(block.a + step, block.b + step) for block in blocks if block.size != 1 for step in (0, block.size)]
        in_heard, in_written = np.array([(0, 0), *pairs]).T
        letters = np.interp(np.cumsum([len(text) for text in heard[:-1]]), in_heard, in_written)
        sizes = np.array([len(word) for word in written])
        edges = np.searchsorted(np.cumsum(sizes) - sizes / 2, letters).tolist()
        return [slice(*pair) for pair in zip([0, *edges], [*edges, None], strict=True)]

    def _place(self, attention: np.ndarray, words: list[list[int]], pauses: np.ndarray) -> tuple[np.ndarray, int]:
        """Each word's first frame and its end, and the frames of unwritten speech.

        A pause may fall inside a written word, as in ``1455`` or ``well—no``, so its pieces are placed one by one.
        """
        pieces: list[WordPart] = []
        is_said: list[bool] = []
        spans = np.zeros((len(words), 2), int)
        for number, tokens in enumerate(words):
            own, said = self._pieces(tokens)
            spans[number] = len(pieces), len(pieces) + len(own) - 1
            pieces += own
            is_said += said
        starts, ends, unwritten = place_pieces(attention[is_said], pieces, pauses)
        return np.stack([starts[spans[:, 0]], ends[spans[:, 1]]], 1), unwritten

    def _pieces(self, tokens: list[int]) -> tuple[list[WordPart], list[bool]]:
        """Also whether each token is said, as punctuation is not. A token may hold a part of a character."""
        texts = [self._coder.decode([token]) for token in tokens]
        is_said = [any(char.isalnum() or char == "\ufffd" for char in text) for text in texts]
        is_said[-1] |= not any(is_said)
        word = "".join(texts)
        is_filler, may_be_spelled = bool(_FILLER.fullmatch(word)), bool(_INITIALS.search(word))
        pieces: list[WordPart] = []
        begins = True
        for token, text, said in zip(tokens, texts, is_said, strict=True):
            begins = begins or bool(_BREAK.search(text))
            if said:
                pieces += [WordPart(is_filler=is_filler, may_be_spelled=may_be_spelled)] if begins else []
                pieces[-1].tokens += 1
                pieces[-1].letters += self._coder.letters(token)
                begins = False
        return pieces, is_said


def _as_whisper_spaces(spaces: Sequence[str], words: Sequence[str]) -> list[str]:
    """One space for any run of them, and one before the first word, unless its script has none."""
    first = ["" if _UNSPACED.match(word) else " " for word in words[:1]]
    return first + [" " if space else "" for space in spaces[1:]]


def _sound(text: str, code: str) -> str:
    return "".join(word.sound for word in comparable(text, code))


def _in_script(words: list[str], language: str) -> list[str]:
    """Together, since a character's other form can depend on its neighbours."""
    text = in_script("".join(words), language)
    ends = np.cumsum([len(word) for word in words]).tolist()
    if ends and len(text) != ends[-1]:
        return [in_script(word, language) for word in words]
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
