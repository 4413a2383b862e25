"""The kind ``sentencepiece``."""

from pydantic import Field

from ttsray.core.errors import UsageError
from ttsray.core.model_files import POCKET_TTS_TOKENIZER, ModelFinder, file_or_within
from ttsray.steps.step import Files
from ttsray.steps.text.tokenize import TextStep
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.sentencepiece_tokenizer import SentencePieceTokenizer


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
        tokenizer = SentencePieceTokenizer(data, name)
        if self.vocab_size not in (None, tokenizer.vocab_size):
            raise UsageError(
                f"{name} has {tokenizer.vocab_size} pieces, and text.vocab_size is {self.vocab_size}. "
                f"Give the model that the trainer expects, or correct the size."
            )
        return tokenizer
