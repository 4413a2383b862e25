"""Where a small Whisper writes punctuation, and how sure it is that a sentence ends there."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ttsray.nets.whisper import Decoded
from ttsray.nets.whisper_forced import ForcedText
from ttsray.steps.recognition.model import WhisperModel
from ttsray.steps.segmenters.sentences import PunctuationMark
from ttsray.steps.step import Files
from ttsray.steps.words.pauses import FRAME_S
from ttsray.steps.words.timing import attention_peaks
from ttsray.steps.words.tokens import TokenCoder
from ttsray.text.words import FULL_STOPS, ends_clause

_LEAST_LOGPROB = -1.0  # of a token, on average: below it, the text is a guess


class Punctuator:
    def __init__(self, files: Files) -> None:
        self._model = WhisperModel(files)
        self._net, pieces = self._model.load("cpu"), self._model.pieces()
        self._coder = TokenCoder(pieces)
        self._stops = [token for token in pieces if self._coder.decode([token]).strip().startswith(FULL_STOPS)]

    def __call__(self, waves: Sequence[np.ndarray]) -> list[list[PunctuationMark]]:
        """The marks between the words of each window. Whisper's last one says only that the window ends."""
        with self._net.encoder.reusing(), torch.inference_mode():
            heard = self._net.recognise(waves, [None] * len(waves))
            return [list(self._marks(wave, decoded)) for wave, decoded in zip(waves, heard, strict=True)]

    def _marks(self, wave: np.ndarray, heard: Decoded) -> Iterator[PunctuationMark]:
        tokens, vocabulary, decode = heard.tokens, self._model.vocabulary, self._coder.decode
        if not heard.ended or heard.logprob < _LEAST_LOGPROB * (len(tokens) + 1):
            return
        forced = ForcedText(self._net, wave, vocabulary.prompt(heard.language), self._model.alignment_heads)
        said = [place for place, token in enumerate(tokens) if self._coder.is_said(token)]

        chances, written = {}, 0
        for number, (last, following) in enumerate(itertools.pairwise(said)):
            onward = decode(tokens[last + 1 : following + 1])
            is_in_word = onward.isascii() and " " not in onward  # as in 28.8 or example.org
            if following > last + 1 and not is_in_word and ends_clause(decode(tokens[:following])):
                forced.write(tokens[written : last + 1])
                written = last + 1
                chances[number] = float(np.exp(forced.next_logprobs()[self._stops]).sum())
        forced.write(tokens[written:])
        times_s = attention_peaks(forced.attention()[said]) * FRAME_S if chances else []
        for number, chance in chances.items():
            yield PunctuationMark(times_s[number], times_s[number + 1], chance)
