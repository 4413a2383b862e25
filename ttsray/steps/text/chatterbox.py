"""The kind ``chatterbox``: the English tokenizer of standard Chatterbox."""

from ttsray.core.errors import UsageError
from ttsray.steps.text.json_file import JsonFileStep
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer, read_spec


class Chatterbox(JsonFileStep):
    kind: str = "chatterbox"
    model: str | None = "hf://ResembleAI/chatterbox/tokenizer.json"

    pt_dtype = "int32"

    def open(self, data: bytes, name: str) -> TextTokenizer:
        tokenizer = JsonTokenizer(read_spec(data, name), mark_spaces=True, match_special=True, add_special=True)
        if missing := [token for token in ("[START]", "[STOP]") if token not in tokenizer.vocab]:
            raise UsageError(
                f"{name} is no Chatterbox tokenizer: it lacks {' and '.join(missing)}. "
                f"For any other tokenizers file, add --set text.kind=tokenizers."
            )
        tokenizer.pad_id = 0  # what the fine-tuning kit pads with
        return tokenizer
