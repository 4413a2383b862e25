"""The kind ``voice_bpe``: the tokenizer of Tortoise and ttts, which writes each space as ``[SPACE]``."""

import re

from ttsray.core.errors import UsageError
from ttsray.steps.text.json_file import JsonFileStep
from ttsray.text.tokenizers import TextTokenizer, Tokens
from ttsray.text.tokenizers.json_tokenizer import SPACE, JsonTokenizer, has_space_token, read_spec

REPLACEMENTS = str.maketrans("{[}]`ʼ—", "(())''-")
_LONE_SYMBOL = re.compile(r"[@#%_=$^&*+\\]\n?")


class _VoiceTokenizer(JsonTokenizer):
    def encode(self, text: str) -> Tokens:
        if _LONE_SYMBOL.fullmatch(text):
            return Tokens([], text)
        return super().encode(text.translate(REPLACEMENTS))


class VoiceBpe(JsonFileStep):
    kind: str = "voice_bpe"

    how_to_get_one = (
        "To match a released ttts model, give its gpt_tts_tokenizer.json with --set text.model=FILE. Or train one: "
        "ttsray train-tokenizer SOURCE --kind bpe --vocab-size 255 --recipe ttts --out FILE"
    )

    def open(self, data: bytes, name: str) -> TextTokenizer:
        spec = read_spec(data, name)
        if not has_space_token(spec):
            raise UsageError(f"{name} has no {SPACE} token, so it is no voice BPE. Add --set text.kind=tokenizers.")
        return _VoiceTokenizer(spec, mark_spaces=True, match_special=True, add_special=True)
