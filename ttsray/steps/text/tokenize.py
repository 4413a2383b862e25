"""The ``text`` part of a recipe: cleaning steps, then a tokenizer."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import pyarrow as pa
from pydantic import BeforeValidator

from ttsray.core.model_files import ModelFile
from ttsray.steps.step import Facts, Files, Part
from ttsray.steps.text import cleaning

TEXT_COLUMNS = pa.schema({"text_tokens": pa.list_(pa.int32()), "lost_chars": pa.string()})


class Tokens(NamedTuple):
    ids: list[int]
    lost: str
    """The characters that became unknown or vanished, repeats included."""


class TextTokenizer(Protocol):
    vocab_size: int
    pad_id: int

    def encode(self, text: str) -> Tokens: ...


@dataclass(frozen=True)
class TextEncoder:
    steps: Sequence[str]
    tokenizer: TextTokenizer

    def __call__(self, text: str) -> list[int]:
        return self.tokenizer.encode(cleaning.clean_text(text, self.steps)).ids

    def encode(self, rows: pa.Table) -> pa.Table:
        """``text_tokens`` and ``lost_chars`` for each row."""
        tokens = [self.tokenizer.encode(text) for text in cleaning.clean_rows(rows, self.steps)]
        return pa.table([[row.ids for row in tokens], [row.lost for row in tokens]], schema=TEXT_COLUMNS)


class TextPart(Part):
    clean: Annotated[tuple[str, ...], BeforeValidator(cleaning.parse_steps)] = ()

    asset_name: ClassVar[str] = "tokenizer.json"
    pt_dtype: ClassVar[str] = "int64"

    def read(self, files: Files) -> bytes:
        """The tokenizer as one file."""
        return files["tokenizer"].path().read_bytes()

    def open(self, data: bytes, name: str) -> TextTokenizer:
        """Load what ``read`` gave. Raises ``UsageError``, calling the file ``name``, if it is not of this kind."""
        raise NotImplementedError

    def other_facts(self, tokenizer: TextTokenizer) -> dict[str, Any]:
        return {}

    def check_columns(self, names: Sequence[str]) -> None:
        """Refuse a corpus that lacks a column which a cleaning step reads."""
        cleaning.check_columns(names, self.clean)

    def load(self, files: Files) -> TextEncoder:
        return _load(self, tuple(files.items()))

    def columns(self, files: Files) -> dict[str, pa.DataType]:
        return {field.name: field.type for field in TEXT_COLUMNS}

    def facts(self, files: Files) -> Facts:
        tokenizer = self.load(files).tokenizer
        return Facts(
            vocab_sizes={"text_tokens": tokenizer.vocab_size},
            pad_ids={"text_tokens": tokenizer.pad_id},
            other={"pt_dtype": self.pt_dtype, "tokenizer": self.asset_name, **self.other_facts(tokenizer)},
        )

    def assets(self, files: Files) -> dict[str, bytes]:
        return {self.asset_name: self.read(files)}


@functools.lru_cache(maxsize=4)
def _load(part: TextPart, files: tuple[tuple[str, ModelFile], ...]) -> TextEncoder:
    return TextEncoder(part.clean, part.open(part.read(dict(files)), files[0][1].reference))
