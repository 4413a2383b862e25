"""Greedy decoding with Whisper, of many windows at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from ttsray.nets.device import Device
from ttsray.nets.layers import Weights
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper_encodings import SharedEncoder
from ttsray.nets.whisper_layers import Decoder, EncodedWindows, Encoder, State
from ttsray.nets.whisper_shapes import FRAMES, Vocabulary

_TOKENS_PER_S = 25  # English takes 4, and a script that is spelled byte by byte over 15
_SPARE_TOKENS = 8
_GROUP_SPAN = 2 * RATE  # samples between the longest and the shortest window that a GPU encodes together
_CHECK_EVERY = 8  # tokens: how often loops are looked for, and how often the host waits for a GPU
_LOOP_TOKENS, _LOOP_PERIOD = 40, 12  # so many tokens in a row that repeat the one at most this far back


class Decoded(NamedTuple):
    tokens: list[int]
    language: int
    """Its token."""
    logprob: float
    """Summed over the tokens, and the end of the text."""
    no_speech: float
    ended: bool
    """False if it was stopped in a loop, or with more tokens than anyone speaks in that time."""


class WhisperNet:
    """Every method takes windows of at most 30 s.

    The encoder does most of the work. ``precision`` is its own, and ``thin`` lets it skip most of a window's padding.
    """

    def __init__(self, weights: Weights, vocabulary: Vocabulary, device: Device, precision: str, thin: bool) -> None:
        self._vocabulary, self._device, where = vocabulary, device, device.where
        encoder = Encoder(weights, device, device.dtype(precision), thin)
        self.encoder = SharedEncoder(encoder, "tf32" if precision == "tf32" else "ieee")
        self.decoder = Decoder(weights, where)
        self._languages, self._task, self._never, self._never_first = (
            torch.tensor(list(tokens), dtype=torch.int64, device=where)
            for tokens in (vocabulary.languages.values(), vocabulary.task, vocabulary.never, vocabulary.never_first)
        )
        self._last_languages: dict[int, np.ndarray] = {}
        self._most_tokens = len(self.decoder.positions) - 2 - len(vocabulary.task)
        self._budget = device.budget(on_cpu=32, most=128, bytes_each=16 * 4 * FRAMES * self.decoder.positions.shape[1])

    def language_probabilities(self, waves: Sequence[np.ndarray]) -> np.ndarray:
        """``[windows, languages]``, in the vocabulary's order. Those of the windows last recognised cost nothing."""
        keys, known = list(map(_key, waves)), dict(self._last_languages)
        longest_first = sorted(zip(keys, waves, strict=True), key=lambda pair: -len(pair[1]))
        new = {key: wave for key, wave in longest_first if key not in known}
        new_waves = list(new.values())

        def forward(batch: list[int]) -> Tensor:
            return self._start([new_waves[i] for i in batch])[1][:, self._languages].softmax(1)

        for key, rows in zip(new, self._device.map(forward, [1] * len(new), self._budget), strict=True):
            known[key] = rows[0]
        return np.stack([known[key] for key in keys])

    def recognise(self, waves: Sequence[np.ndarray], languages: Sequence[int | None]) -> list[Decoded]:
        """``languages`` are tokens. A window without one is taken to be in its likeliest language."""
        order = sorted(range(len(waves)), key=lambda i: -len(waves[i]))  # those of one length end together

        def forward(batch: list[int]) -> Tensor:
            return self._greedy([waves[order[i]] for i in batch], [languages[order[i]] or 0 for i in batch])

        heard, self._last_languages = {}, {}
        for index, rows in zip(order, self._device.map(forward, [1] * len(waves), self._budget), strict=True):
            self._last_languages[_key(waves[index])], row = np.split(rows[0], [len(self._languages)])
            language, logprob, no_speech, *rest = row.tolist()
            tokens = [int(token) for token in rest if token >= 0]
            ended = tokens[-1] == self._vocabulary.end
            heard[index] = Decoded(tokens[: len(tokens) - ended], int(language), logprob, no_speech, ended)
        return [heard[index] for index in range(len(waves))]

    def _start(self, waves: Sequence[np.ndarray]) -> tuple[State, Tensor]:
        """A CPU takes a window at a time through the encoder, which keeps its rows near the cache."""
        if self._device.wide:
            sounds = [EncodedWindows.joined([self.encoder(group) for group in _of_like_length(waves)])]
        else:
            sounds = [self.encoder([wave]) for wave in waves]
        state = State(sounds, len(self.decoder.layers))
        return state, self.decoder(self._task.new_full((len(waves), 1), self._vocabulary.start), state)

    def _greedy(self, waves: Sequence[np.ndarray], given: list[int]) -> Tensor:
        """A row for each window: the probability of each language; its language, log-probability and chance of no
        speech; its tokens, then -1."""
        bounds = [min(self._most_tokens, _SPARE_TOKENS + _TOKENS_PER_S * len(wave) // RATE) for wave in waves]
        languages, limits = torch.tensor([given, bounds]).to(self._device.where)
        state, logits = self._start(waves)
        no_speech = logits.softmax(1)[:, self._vocabulary.no_speech]
        probabilities = logits[:, self._languages].softmax(1)
        fed = self._task.expand(len(waves), -1)
        if len(self._languages):
            languages = languages.where(languages > 0, self._languages[probabilities.argmax(1)])
            fed = torch.cat([languages[:, None], fed], 1)

        tokens, logprobs = limits.new_full((len(waves), max(bounds)), -1), torch.zeros_like(no_speech)
        rows, going = torch.arange(len(waves), device=fed.device), limits > 0
        for count in range(1, max(bounds) + 1):
            logits = self.decoder(fed, state).index_fill_(1, self._never, -math.inf)
            if count == 1:
                logits.index_fill_(1, self._never_first, -math.inf)
            logprob, token = logits.log_softmax(1).max(1)
            tokens[rows, count - 1] = token.where(going, -1)
            logprobs[rows] += logprob.where(going, 0)
            going &= (token != self._vocabulary.end) & (count < limits[rows])
            is_check = count % _CHECK_EVERY == 0
            if is_check and count >= _LOOP_TOKENS + _LOOP_PERIOD:
                shifted = tokens[rows, count - _LOOP_TOKENS - _LOOP_PERIOD : count].unfold(1, _LOOP_TOKENS, 1)
                going &= ~(shifted[:, :-1] == shifted[:, -1:]).all(2).any(1)
            if (is_check or not self._device.wide) and len(kept := going.nonzero()[:, 0]) < len(rows):
                if not len(kept):
                    break
                state.keep(kept)
                rows, going, token = rows[kept], going[kept], token[kept]
            fed = token[:, None]
        return torch.cat([probabilities, torch.stack([languages.float(), logprobs, no_speech], 1), tokens.float()], 1)


def _of_like_length(waves: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """Runs of windows, which come longest first. The encoder pads each run to its longest."""
    groups: list[list[np.ndarray]] = []
    for wave in waves:
        if not groups or len(groups[-1][0]) - len(wave) > _GROUP_SPAN:
            groups.append([])
        groups[-1].append(wave)
    return groups


def _key(wave: np.ndarray) -> int:
    return xxhash.xxh3_128_intdigest(wave.tobytes())
