"""The kind ``chatterbox_multilingual``: each text is spelled for its language, and begins with that language's tag."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from ttsray.core.errors import Rejection, UsageError
from ttsray.core.model_files import ModelFinder, file_or_within
from ttsray.steps.step import Files
from ttsray.steps.text import cleaning, spelling
from ttsray.steps.text.chatterbox import Chatterbox
from ttsray.steps.text.tokenize import Label, Rewrite
from ttsray.text.languages import code_of
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer

_TAGS = "ar da de el en es fi fr he hi it ja ko ms nl no pl pt ru sv sw tr zh"
_VOCABULARY = "grapheme_mtl_merged_expanded_v1.json"
_CANGJIE = "Cangjie5_TC.json"


def _tag(label: str | None) -> str:
    """A label that is no known language may still be a tag that the user has added to the vocabulary."""
    return code_of(label) or (label or "").strip().lower()


def _language(value: object) -> object:
    return "no" if value is False else value  # as YAML reads Norwegian's code


def _with_helpers(value: object) -> list[str]:
    tags = sorted(set(map(_tag, cleaning.listed(value))))
    if others := [tag for tag in tags if tag not in spelling.HELPERS]:
        raise ValueError(f"{others[0]} has no helper. Those that do are {', '.join(spelling.HELPERS)}")
    return tags


class ChatterboxMultilingual(Chatterbox):
    kind: str = "chatterbox_multilingual"
    model: str | None = f"hf://ResembleAI/chatterbox/{_VOCABULARY}"

    cangjie: str | None = f"hf://ResembleAI/chatterbox/{_CANGJIE}"
    """The table by which Chinese characters are spelled."""

    language: Annotated[str | None, BeforeValidator(_language)] = None
    """For the rows that name none."""

    without_helper: Annotated[tuple[str, ...], BeforeValidator(_with_helpers)] = ()
    """Languages to encode as Chatterbox does when their helper package is missing."""

    not_fingerprinted: ClassVar[Collection[str]] = ("model", "cangjie")

    @property
    def label(self) -> Label:
        return "language"

    def find_files(self, finder: ModelFinder) -> Files:
        tag = _tag(self.language)
        if tag not in self.without_helper:
            spelling.require_helper(tag)
        if not self.model:
            return super().find_files(finder)
        files = {"tokenizer": finder.file(file_or_within(self.model, _VOCABULARY))}
        if self.cangjie:
            files["cangjie"] = finder.file(file_or_within(self.cangjie, _CANGJIE))
            spelling.read_cangjie(files["cangjie"].path().read_bytes(), self.cangjie)
        if self.language and tag not in _tags(self.tokenizer(files)):
            raise UsageError(f"text.language cannot be {self.language!r}. Chatterbox Multilingual has: {_TAGS}.")
        return files

    def stored_assets(self, files: Files) -> dict[str, bytes]:
        table = {_CANGJIE: files["cangjie"].path().read_bytes()} if "cangjie" in files else {}
        return super().stored_assets(files) | table

    def rewriter(self, tokenizer: TextTokenizer, assets: Mapping[str, bytes]) -> Rewrite:
        cangjie = spelling.read_cangjie(assets[_CANGJIE], _CANGJIE) if _CANGJIE in assets else None
        return _Tagger(_tags(tokenizer), self.language, self.without_helper, cangjie)


def _tags(tokenizer: TextTokenizer) -> set[str]:
    """Chatterbox's languages, and any other whose tag is an entry of the vocabulary."""
    assert isinstance(tokenizer, JsonTokenizer)
    marks = (entry[1:-1] for entry in tokenizer.vocab if entry[:1] + entry[-1:] == "[]")
    return {*_TAGS.split(), *(mark for mark in marks if mark.isalpha() and len(mark) <= 3)}


@dataclass(frozen=True)
class _Tagger:
    tags: Collection[str]
    usual: str | None
    without_helper: Collection[str]
    cangjie: Mapping[str, str] | None

    def __call__(self, text: str, language: str | None) -> str:
        tag = _tag(language) or _tag(self.usual)
        if not tag:
            raise Rejection("no_language", "it names no language. Give one for such rows with --set text.language=CODE")
        if tag not in self.tags:
            raise Rejection("unknown_language", f"the vocabulary has no tag for {language!r}. Chatterbox's are {_TAGS}")
        text = unicodedata.normalize("NFKD", text.lower())  # this also takes Korean syllables apart
        if tag in spelling.HELPERS and tag not in self.without_helper:
            text = spelling.helper(tag)(text)
        if tag == "zh":
            if self.cangjie is None:
                raise UsageError(
                    f"Chinese is spelled by Chatterbox's {_CANGJIE}. Give it with --set text.cangjie=FILE."
                )
            text = "".join(self.cangjie.get(char, char) for char in text)
        return f"[{tag}]{text.strip() if tag == 'ko' else text}"
