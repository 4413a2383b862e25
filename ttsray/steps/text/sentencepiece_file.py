"""The kind ``sentencepiece``."""

from pydantic import Field

from ttsray.core.errors import UsageError
from ttsray.core.model_files import POCKET_TTS_TOKENIZER, ModelFinder, file_or_within
from ttsray.steps.step import Files
from ttsray.steps.text.tokenize import TextStep, TextTokenizer, Tokens
from ttsray.steps.text.vanishing import Vanishing


class _SentencePieceTokenizer:
    def __init__(self, data: bytes, name: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor()
        try:
            self._model.load_from_serialized_proto(data)
        except (RuntimeError, ValueError) as error:
            raise UsageError(
                f"{name} is damaged, or is no SentencePiece model. A JSON file goes with text.kind=tokenizers."
            ) from error
        self.vocab_size: int = self._model.vocab_size()
        # Id 0 is usually the unknown piece, so a model without a pad piece is padded with the first id past its own.
        self.pad_id: int = self._model.pad_id() if self._model.pad_id() >= 0 else self.vocab_size
        self._unknown_id = self._model.unk_id()
        self._vanishing = Vanishing(self._model.normalize)

    def encode(self, text: str) -> Tokens:
        ids = self._model.encode(text)
        vanishing = self._vanishing.among(text)
        lost = [char for char in text if char in vanishing] if vanishing else []
        if self._unknown_id in ids:
            pieces = self._model.encode(text, out_type=str)  # an unknown piece is given as the text that it stands for
            lost += [piece for found, piece in zip(ids, pieces, strict=True) if found == self._unknown_id]
        return Tokens(ids, "".join(lost))


class SentencePiece(TextStep):
    kind: str = "sentencepiece"
    model: str = "pocket-tts"

    vocab_size: int | None = Field(None, gt=0)
    """If given, the model must have this many pieces."""

    asset_name = "tokenizer.model"
    not_fingerprinted = ("model", "vocab_size")

    def find_files(self, finder: ModelFinder) -> Files:
        model = POCKET_TTS_TOKENIZER if self.model == "pocket-tts" else self.model
        return {"tokenizer": finder.file(file_or_within(model, self.asset_name))}

    def open(self, data: bytes, name: str) -> TextTokenizer:
        tokenizer = _SentencePieceTokenizer(data, name)
        if self.vocab_size not in (None, tokenizer.vocab_size):
            raise UsageError(
                f"{name} has {tokenizer.vocab_size} pieces, and text.vocab_size is {self.vocab_size}. "
                f"Give the model that the trainer expects, or correct the size."
            )
        return tokenizer
