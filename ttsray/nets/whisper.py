"""Whisper's encoder and decoder, and greedy decoding of many windows at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ttsray.nets.device import Device, float32_mode
from ttsray.nets.layers import LayerNorm, Linear, Weights
from ttsray.nets.mel import MelPower, centred, lay_out
from ttsray.nets.shapes import RATE
from ttsray.nets.whisper_shapes import FRAMES, HEAD_WIDTH, WINDOW, Vocabulary

_TOKENS_PER_S = 25  # English takes 4, and a script that is spelled byte by byte over 15
_SPARE_TOKENS = 8
_CHECK_EVERY = 8  # tokens: how often loops are looked for, and how often the host waits for a GPU
_LOOP_TOKENS, _LOOP_PERIOD = 40, 12  # so many tokens in a row that repeat the one at most this far back


class Heard(NamedTuple):
    tokens: list[int]
    language: int
    """Its token."""
    logprob: float
    """Summed over the tokens, and the end of the text."""
    no_speech: float
    ended: bool
    """False if it was stopped in a loop, or with more tokens than anyone speaks in that time."""


def _layers(weights: Weights, name: str) -> list[str]:
    count = sum(key.startswith(name) and key.endswith("fc1.weight") for key in weights)
    return [f"{name}.layers.{i}" for i in range(count)]


def _heads(rows: Tensor) -> Tensor:
    """``[batch, time, width]`` as ``[batch, heads, time, 64]``."""
    return rows.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)


class _Block:
    """The self-attention and the feed-forward part, which the encoder's layers and the decoder's share."""

    def __init__(self, weights: Weights, name: str, where: torch.device, dtype: torch.dtype) -> None:
        self._norms = [LayerNorm(weights, f"{name}.{norm}_layer_norm", where) for norm in ("self_attn", "final")]
        self._qkv = [Linear.named(weights, f"{name}.self_attn.{part}_proj", where, dtype) for part in "qkv"]
        self._out, self._up, self._down = (
            Linear.named(weights, f"{name}.{part}", where, dtype) for part in ("self_attn.out_proj", "fc1", "fc2")
        )

    def attend(self, x: Tensor, past: list[Tensor] | None = None) -> Tensor:
        """``past`` holds the keys and values of the tokens so far, and gains these."""
        normed, mask = self._norms[0](x), None
        query, *pair = (_heads(project(normed)) for project in self._qkv)
        if past is not None:
            pair = past[:] = [torch.cat(both, 2) for both in zip(past, pair, strict=True)] if past else pair
            if (new := x.shape[1]) > 1:
                mask = x.new_ones(new, pair[0].shape[2], dtype=torch.bool).tril(pair[0].shape[2] - new)
        mixed = F.scaled_dot_product_attention(query, pair[0], pair[1], mask)
        return x.add_(self._out(mixed.transpose(1, 2).flatten(2)))

    def feed(self, x: Tensor) -> Tensor:
        return x.add_(self._down(self._up(self._norms[1](x), gelu=True)))


class _Encoder:
    def __init__(self, weights: Weights, device: Device, dtype: torch.dtype) -> None:
        self._device, where = device, device.where
        self._mel = MelPower(weights["encoder.conv1.weight"].shape[1], where)
        self._convolutions = [
            Linear(weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"], where, dtype)
            for name in ("encoder.conv1", "encoder.conv2")
        ]
        self._positions = weights["encoder.embed_positions.weight"].to(where)
        self._blocks = [_Block(weights, name, where, dtype) for name in _layers(weights, "encoder")]
        self._norm = LayerNorm(weights, "encoder.layer_norm", where)

    def __call__(self, waves: Sequence[np.ndarray]) -> Tensor:
        """``[windows, 1500, width]``. The model knows no other length than 30 s, so silence fills each window."""
        tape, _, frames = lay_out([centred(np.pad(wave, (0, WINDOW - len(wave)))) for wave in waves], wide=False)
        batch = self._device.upload(tape, frames=frames)
        with float32_mode("ieee"):
            power = self._mel(batch["samples"], batch["frames"]).unflatten(0, (len(waves), -1))[:, :-1]
        level = power.clamp(min=1e-10).log10()
        x = (level.maximum(level.amax((1, 2), keepdim=True) - 8) + 4) / 4
        for stride, convolve in enumerate(self._convolutions, 1):
            x = convolve(F.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2), gelu=True)
        x = x + self._positions
        for block in self._blocks:
            x = block.feed(block.attend(x))
        return self._norm(x)


class _Listening:
    """Cross-attention with no keys or values of its own: their projections move to the query and to the result.

    That is the same sum in another order. It saves projecting 1500 frames twice for each layer, and all layers then
    read one small tensor for each window, so that many windows can be decoded at once.
    """

    def __init__(self, weights: Weights, name: str, where: torch.device) -> None:
        self._norm = LayerNorm(weights, f"{name}_layer_norm", where)
        self._query, self._out = (Linear.named(weights, f"{name}.{part}_proj", where) for part in ("q", "out"))
        self._key, self._value = (
            weights[f"{name}.{part}_proj.weight"].to(where).unflatten(0, (-1, HEAD_WIDTH)) for part in "kv"
        )
        self._bias = weights[f"{name}.v_proj.bias"].to(where)

    def __call__(self, x: Tensor, sounds: list[Tensor]) -> Tensor:
        """``sounds`` are the encoder's outputs for the rows of ``x``, in runs of one size."""
        query = self._query(self._norm(x)).unflatten(2, (-1, HEAD_WIDTH)) / math.sqrt(HEAD_WIDTH)
        query = torch.einsum("bthc,hcw->bthw", query, self._key)
        runs = zip(query.flatten(1, 2).split(len(sounds[0])), sounds, strict=True)
        mixed = torch.cat([(asked @ sound.mT).softmax(2) @ sound for asked, sound in runs]).view(query.shape)
        return x.add_(self._out(torch.einsum("bthw,hcw->bthc", mixed, self._value).flatten(2) + self._bias))


class _State:
    """What the decoder keeps for the windows that it has not finished."""

    def __init__(self, sounds: list[Tensor], depth: int) -> None:
        self.sounds, self.length = sounds, 0
        self.past: list[list[Tensor]] = [[] for _ in range(depth)]

    def keep(self, rows: Tensor) -> None:
        self.past = [[tensor[rows] for tensor in pair] for pair in self.past]
        self.sounds = [self.sounds[0][rows]] if len(self.sounds) == 1 else [self.sounds[i] for i in rows.tolist()]


class _Decoder:
    def __init__(self, weights: Weights, where: torch.device) -> None:
        self._tokens = weights["decoder.embed_tokens.weight"].to(where)
        self._logits = Linear(self._tokens, None, where)
        self.positions = weights["decoder.embed_positions.weight"].to(where)
        self.layers = [
            (_Block(weights, name, where, torch.float32), _Listening(weights, f"{name}.encoder_attn", where))
            for name in _layers(weights, "decoder")
        ]
        self._norm = LayerNorm(weights, "decoder.layer_norm", where)

    def __call__(self, tokens: Tensor, state: _State) -> Tensor:
        """The logits after each row's further ``tokens``."""
        x = self._tokens[tokens] + self.positions[state.length : state.length + tokens.shape[1]]
        state.length += tokens.shape[1]
        for (block, listen), past in zip(self.layers, state.past, strict=True):
            x = block.feed(listen(block.attend(x, past), state.sounds))
        return self._logits(self._norm(x[:, -1]))


class WhisperNet:
    """Every method takes windows of at most 30 s. ``precision`` is the encoder's, which does most of the work."""

    def __init__(self, weights: Weights, vocabulary: Vocabulary, device: Device, precision: str = "fp32") -> None:
        self._vocabulary, self._device, where = vocabulary, device, device.where
        self._mode = "tf32" if precision == "tf32" else "ieee"
        self._encoder = _Encoder(weights, device, torch.bfloat16 if precision == "bf16" else torch.float32)
        self._decoder = _Decoder(weights, where)
        self._languages, self._task, self._never, self._never_first = (
            torch.tensor(list(tokens), dtype=torch.int64, device=where)
            for tokens in (vocabulary.languages.values(), vocabulary.task, vocabulary.never, vocabulary.never_first)
        )
        self._most_tokens = len(self._decoder.positions) - 2 - len(vocabulary.task)
        self._budget = device.budget(on_cpu=32, most=128, bytes_each=16 * 4 * FRAMES * self._decoder.positions.shape[1])

    def language_probabilities(self, waves: Sequence[np.ndarray]) -> np.ndarray:
        """``[windows, languages]``, in the vocabulary's order."""

        def forward(batch: list[int]) -> Tensor:
            return self._start([waves[i] for i in batch])[1][:, self._languages].softmax(1)

        return np.concatenate(self._device.map(forward, [1] * len(waves), self._budget))

    def recognise(self, waves: Sequence[np.ndarray], languages: Sequence[int | None]) -> list[Heard]:
        """``languages`` are tokens. A window without one is taken to be in its likeliest language."""
        order = sorted(range(len(waves)), key=lambda i: -len(waves[i]))  # those of one length end together

        def forward(batch: list[int]) -> Tensor:
            return self._greedy([waves[order[i]] for i in batch], [languages[order[i]] or 0 for i in batch])

        heard = {}
        for index, rows in zip(order, self._device.map(forward, [1] * len(waves), self._budget), strict=True):
            language, logprob, no_speech, *rest = rows[0].tolist()
            tokens = [int(token) for token in rest if token >= 0]
            ended = tokens[-1] == self._vocabulary.end
            heard[index] = Heard(tokens[: len(tokens) - ended], int(language), logprob, no_speech, ended)
        return [heard[index] for index in range(len(waves))]

    def _start(self, waves: Sequence[np.ndarray]) -> tuple[_State, Tensor]:
        """A CPU takes a window at a time through the encoder, which keeps its rows near the cache."""
        with float32_mode(self._mode):
            sounds = [self._encoder(waves)] if self._device.wide else [self._encoder([wave]) for wave in waves]
        state = _State(sounds, len(self._decoder.layers))
        return state, self._decoder(self._task.new_full((len(waves), 1), self._vocabulary.start), state)

    def _greedy(self, waves: Sequence[np.ndarray], given: list[int]) -> Tensor:
        """A row for each window: its language, log-probability and chance of no speech, its tokens, then -1."""
        bounds = [min(self._most_tokens, _SPARE_TOKENS + _TOKENS_PER_S * len(wave) // RATE) for wave in waves]
        languages, limits = torch.tensor([given, bounds]).to(self._device.where)
        state, logits = self._start(waves)
        no_speech = logits.softmax(1)[:, self._vocabulary.no_speech]
        fed = self._task.expand(len(waves), -1)
        if len(self._languages):
            languages = languages.where(languages > 0, self._languages[logits[:, self._languages].argmax(1)])
            fed = torch.cat([languages[:, None], fed], 1)

        tokens, logprobs = limits.new_full((len(waves), max(bounds)), -1), torch.zeros_like(no_speech)
        rows, going = torch.arange(len(waves), device=fed.device), limits > 0
        for count in range(1, max(bounds) + 1):
            logits = self._decoder(fed, state).index_fill_(1, self._never, -math.inf)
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
        return torch.cat([torch.stack([languages.float(), logprobs, no_speech], 1), tokens.float()], 1)
