"""The kind ``tokenizers``: any JSON file of that library."""

from typing import ClassVar

from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder, file_or_within
from ttsray.steps.step import Files
from ttsray.steps.text.tokenize import TextStep
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer, has_space_token, read_spec


class JsonFileStep(TextStep):
    model: str | None = None

    how_to_get_one: ClassVar[str] = "Give a tokenizer file with --set text.model=FILE."

    def find_files(self, finder: ModelFinder) -> Files:
        if not self.model:
            raise UsageError(f"text.kind={self.kind} has no default tokenizer. {self.how_to_get_one}")
        return {"tokenizer": finder.file(file_or_within(self.model, "tokenizer.json"))}


class Tokenizers(JsonFileStep):
    kind: str = "tokenizers"

    match_special_tokens: bool = False
    """Whether a special token typed in a transcript gets its id. If not, it is plain text."""

    add_special_tokens: bool = False
    """Whether to add the start and end tokens that the file prescribes."""

    def open(self, data: bytes, name: str) -> TextTokenizer:
        spec = read_spec(data, name)
        return JsonTokenizer(
            spec,
            mark_spaces=has_space_token(spec),
            match_special=self.match_special_tokens,
            add_special=self.add_special_tokens,
        )
