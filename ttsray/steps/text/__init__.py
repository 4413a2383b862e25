"""From transcripts to token ids: cleaning steps, tokenizers, and training vocabularies."""

from ttsray.steps.text.chatterbox import Chatterbox
from ttsray.steps.text.json_file import Tokenizers
from ttsray.steps.text.multilingual import ChatterboxMultilingual
from ttsray.steps.text.orpheus import OrpheusText
from ttsray.steps.text.sentencepiece_file import SentencePiece
from ttsray.steps.text.tokenize import TextStep
from ttsray.steps.text.turbo import Turbo
from ttsray.steps.text.voice_bpe import VoiceBpe

TOKENIZERS: dict[str, type[TextStep]] = {
    "chatterbox": Chatterbox,
    "chatterbox_multilingual": ChatterboxMultilingual,
    "orpheus": OrpheusText,
    "turbo": Turbo,
    "tokenizers": Tokenizers,
    "voice_bpe": VoiceBpe,
    "sentencepiece": SentencePiece,
}
