"""The kind ``orpheus``: Llama 3's tokenizer, on a text that may begin with its speaker's name."""

from collections.abc import Mapping

from ttsray.steps.text.json_file import JsonFileStep
from ttsray.steps.text.tokenize import Label, Rewrite
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer, read_spec


class OrpheusText(JsonFileStep):
    kind: str = "orpheus"
    model: str | None = "hf://unsloth/orpheus-3b-0.1-ft/tokenizer.json"

    name_speaker: bool = True
    """Whether a row with a speaker becomes ``speaker: text``, by which Orpheus chooses a voice."""

    as_written: bool = True
    """Orpheus reads numbers itself."""

    earlier_values = {"as_written": True}  # noqa: RUF012

    @property
    def label(self) -> Label | None:
        return "speaker" if self.name_speaker else None

    def open(self, data: bytes, name: str) -> TextTokenizer:
        return JsonTokenizer(read_spec(data, name), mark_spaces=False, match_special=True, add_special=True)

    def rewriter(self, tokenizer: TextTokenizer, assets: Mapping[str, bytes]) -> Rewrite:
        return _with_speaker


def _with_speaker(text: str, speaker: str | None) -> str:
    return f"{speaker}: {text}" if speaker else text
