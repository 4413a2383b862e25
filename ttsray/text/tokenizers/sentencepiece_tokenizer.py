"""A SentencePiece model."""

from ttsray.core.errors import UsageError
from ttsray.text.tokenizers import Tokens
from ttsray.text.tokenizers.vanishing import Vanishing


class SentencePieceTokenizer:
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
