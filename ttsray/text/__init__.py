"""From transcripts to token ids: cleaning steps, tokenizers, and training vocabularies."""

from ttsray.text.chatterbox import Chatterbox
from ttsray.text.json_file import Tokenizers
from ttsray.text.part import TextPart
from ttsray.text.sentencepiece_file import SentencePiece
from ttsray.text.turbo import Turbo
from ttsray.text.voice_bpe import VoiceBpe

KINDS: dict[str, type[TextPart]] = {
    "chatterbox": Chatterbox,
    "turbo": Turbo,
    "tokenizers": Tokenizers,
    "voice_bpe": VoiceBpe,
    "sentencepiece": SentencePiece,
}
