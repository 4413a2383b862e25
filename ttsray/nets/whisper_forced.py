"""Whisper's decoder, led through a given text: where it listens for each token, and which wording it hears best."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ttsray.nets.whisper import WhisperNet
from ttsray.nets.whisper_layers import State
from ttsray.nets.whisper_shapes import FRAMES, WINDOW

_ROOM = 64  # positions kept free for the wordings that are tried
_OVERLAP = 16  # tokens that are read again when a text has used up the decoder's positions
_FEW_TOKENS = 48
_PRUNED_AT = (2, 5, 10)  # tokens
_MOST_HOPEFUL = 12  # beginnings
_HOPELESS = 12.0  # so far under the best in log-probability

_Tokens = tuple[int, ...]


class ForcedText:
    """One window, and the tokens that have been written for it. Use it under ``torch.inference_mode``."""

    def __init__(self, net: WhisperNet, wave: np.ndarray, prompt: list[int], heads: list[tuple[int, int]]) -> None:
        """``heads`` are those that follow the speech in time, each as its layer and its place there."""
        self._decoder, self._heads = net.decoder, heads
        self._sound, self._frames = net.encoder([wave]), -(-len(wave) * FRAMES // WINDOW)
        self._begin(prompt)

    def _begin(self, prompt: list[int]) -> None:
        self._prompt = prompt
        self._state = State([self._sound], len(self._decoder.layers))
        self._read: list[int] = []
        self._waiting = list(prompt)
        self._attention: list[Tensor] = []
        self._read_outputs: list[Tensor] = []

    def after(self, earlier: list[int]) -> "ForcedText":
        """The same window with nothing written yet, and ``earlier`` before its prompt."""
        other = copy.copy(self)
        other._begin([*earlier, *self._prompt])
        return other

    def write(self, tokens: Sequence[int]) -> None:
        self._waiting += tokens

    def attention(self) -> np.ndarray:
        """``[tokens, frames]``: where the decoder listens when it is about to write each token."""
        self._catch_up()
        return torch.cat(self._attention)[len(self._prompt) - 1 : -1].cpu().numpy()

    def next_logprobs(self, tokens: Sequence[int] = ()) -> np.ndarray:
        """Of every token, were it to follow the text and these ``tokens``."""
        self._catch_up()
        output = self._outputs([tuple(tokens[: size + 1]) for size in range(len(tokens))])[-1:]
        return self._decoder.logits(output)[0].log_softmax(0).cpu().numpy()

    def logprobs(self, rivals: Sequence[Sequence[int]]) -> np.ndarray:
        """Of each run of tokens, were it to follow the text. One that begins hopelessly gets minus infinity."""
        self._catch_up()
        going = {number: tuple(rival[:_ROOM]) for number, rival in enumerate(rivals)}
        for size in _PRUNED_AT:
            if len(_beginnings(list(going.values()))) > _FEW_TOKENS:
                scores = self._summed([rival[:size] for rival in going.values()])
                least = max(scores.max() - _HOPELESS, np.unique(scores)[-_MOST_HOPEFUL:][0])
                is_hopeful = scores >= least
                going = {number: going[number] for number, stays in zip(going, is_hopeful, strict=True) if stays}
        scores = np.full(len(rivals), -np.inf)
        scores[list(going)] = self._summed(list(going.values()))
        return scores

    def logprobs_at(self, places: list[int]) -> np.ndarray:
        """``[places, vocabulary]``: of every token, were it to follow so many tokens of the text."""
        self._catch_up()
        outputs = torch.cat(self._read_outputs)[len(self._prompt) - 1 :]
        return self._decoder.logits(outputs[places]).log_softmax(1).cpu().numpy()

    def _summed(self, rivals: list[_Tokens]) -> np.ndarray:
        beginnings = _beginnings(rivals)
        rows = {beginning: row for row, beginning in enumerate([(), *beginnings])}
        logprobs = self._decoder.logits(self._outputs(beginnings)).log_softmax(1)
        sums = [logprobs[[rows[rival[:size]] for size in range(len(rival))], list(rival)].sum() for rival in rivals]
        return torch.stack(sums).cpu().numpy()

    def _outputs(self, beginnings: list[_Tokens]) -> Tensor:
        """The output after the text, and after each beginning. They form a tree, and take one pass together."""
        last_output = self._read_outputs[-1][-1:]
        if not beginnings:
            return last_output
        state = copy.copy(self._state)
        state.past = [list(pair) for pair in state.past]
        sees = [[True] * state.length + [own[: len(other)] == other for other in beginnings] for own in beginnings]
        tokens = self._tensor([[own[-1] for own in beginnings]])
        places = self._tensor([state.length + len(own) - 1 for own in beginnings])
        return torch.cat([last_output, self._decoder.hidden(tokens, places, self._tensor(sees), state)[0]])

    def _catch_up(self) -> None:
        while self._waiting:
            room = len(self._decoder.positions) - _ROOM - self._state.length
            if room == 0:
                self._state = State([self._sound], len(self._decoder.layers))
                self._feed([*self._prompt, *self._read[-_OVERLAP:]])
                continue
            tokens, self._waiting = self._waiting[:room], self._waiting[room:]
            outputs, attention = self._feed(tokens)
            self._read_outputs.append(outputs)
            self._attention.append(attention)
            self._read += tokens

    def _feed(self, tokens: list[int]) -> tuple[Tensor, Tensor]:
        """The output at each token, and where the decoder listened there."""
        state, fed = self._state, self._tensor([tokens])
        start, state.length = state.length, state.length + len(tokens)
        mask = fed.new_ones(len(tokens), state.length, dtype=torch.bool).tril(start)
        layers: list[Tensor] = []
        state.attention = layers
        outputs = self._decoder.hidden(fed, slice(start, state.length), mask, state)[0]
        state.attention = None
        shares = torch.stack([layers[layer][:, head, : self._frames] for layer, head in self._heads])
        return outputs, shares.sqrt().mean(0).square()  # so that agreement counts for more than one head's sharp peak

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, device=self._sound.frames.device)


def _beginnings(rivals: list[_Tokens]) -> list[_Tokens]:
    return list(dict.fromkeys(rival[:size] for rival in rivals for size in range(1, len(rival))))
