"""wav2vec2's CTC model, as a judge that shares nothing with Whisper. It knows English, and follows Spanish roughly."""

import itertools
import re
import unicodedata

import numpy as np
import torch
from torchaudio.functional import forced_align, merge_tokens
from transformers import AutoTokenizer, Wav2Vec2ForCTC

_MODEL, _FRAME_S = "facebook/wav2vec2-base-960h", 0.02


def spelled(text: str) -> str:
    """In the model's alphabet, which has ``|`` between words."""
    without_accents = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    return "|".join(re.findall("[A-Z']+", without_accents.upper().replace("’", "'")))


class Letters:
    def __init__(self) -> None:
        self._model = Wav2Vec2ForCTC.from_pretrained(_MODEL).eval()
        self._ids = AutoTokenizer.from_pretrained(_MODEL).get_vocab()

    @torch.inference_mode()
    def hear(self, wave: np.ndarray) -> torch.Tensor:
        """``[frames, letters]``, as log-probabilities."""
        return self._model(torch.from_numpy((wave - wave.mean()) / wave.std())[None]).logits[0].log_softmax(1)

    def words(self, heard: torch.Tensor) -> list[tuple[str, np.ndarray]]:
        """What the model makes of the sound alone: each word, and the times of its letters."""
        scores, path = heard.max(1)
        alphabet = {token: letter for letter, token in self._ids.items()}
        letters = merge_tokens(path, scores)
        times_s = _FRAME_S * np.array([letter.start for letter in letters])
        spelling = "".join(alphabet[letter.token][0] for letter in letters)
        return [(word[0], times_s[slice(*word.span())]) for word in re.finditer("[^|]+", spelling)]

    def spans_s(self, heard: torch.Tensor, words: list[str]) -> np.ndarray:
        """``[words, 2]``: from each word's first letter to its last."""
        spellings = [spelled(word) for word in words]
        tokens = torch.tensor([self._ids[letter] for letter in "|".join(spellings)])
        path, scores = forced_align(heard[None], tokens[None])
        letters = merge_tokens(path[0], scores[0])
        edges = itertools.pairwise(np.cumsum([0, *(len(word) + 1 for word in spellings)]))
        return _FRAME_S * np.array([(letters[first].start, letters[stop - 2].end) for first, stop in edges])
