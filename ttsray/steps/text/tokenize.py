"""What the text steps share: cleaning, then a tokenizer."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.core.model_files import ModelFile
from ttsray.steps.step import Batch, Files, Run, Step
from ttsray.steps.text import cleaning

TOKENS = "text_tokens"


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
        tokens = [self.tokenizer.encode(text) for text in cleaning.clean_table(rows, self.steps)]
        ids = pa.array([row.ids for row in tokens], pa.list_(pa.int32()))
        return pa.table({TOKENS: ids, "lost_chars": pa.array([row.lost for row in tokens], pa.string())})


class TextStep(Step):
    clean: Annotated[tuple[str, ...], BeforeValidator(cleaning.parse_steps)] = ()

    asset_name: ClassVar[str] = "tokenizer.json"
    pt_dtype: ClassVar[Literal["int32", "int64"]] = "int64"

    is_quick = True
    not_fingerprinted: ClassVar[Collection[str]] = ("model",)

    def inputs(self) -> list[str]:
        return ["text", cleaning.PINYIN_COLUMN] if cleaning.CORPUS_PINYIN in self.clean else ["text"]

    def outputs(self) -> list[Column]:
        return [
            Column(TOKENS, "int32", (None,), pt_dtype=self.pt_dtype),
            Column("lost_chars", "string", role="measure"),
        ]

    def read(self, files: Files) -> bytes:
        """The tokenizer as one file."""
        return files["tokenizer"].path().read_bytes()

    def open(self, data: bytes, name: str) -> TextTokenizer:
        """Load what ``read`` gave. Raises ``UsageError``, calling the file ``name``, if it is not of this kind."""
        raise NotImplementedError

    def check_inputs(self, available: Collection[str]) -> None:
        cleaning.check_columns(available, self.clean)

    def final_outputs(self, files: Files) -> list[Column]:
        tokenizer, (tokens, lost) = self.tokenizer(files), self.outputs()
        return [replace(tokens, vocab_size=tokenizer.vocab_size, pad_id=tokenizer.pad_id), lost]

    def stored_facts(self, files: Files) -> dict[str, Any]:
        return {"pt_dtype": self.pt_dtype, "tokenizer": self.asset_name}

    def stored_assets(self, files: Files) -> dict[str, bytes]:
        return {self.asset_name: self.read(files)}

    def tokenizer(self, files: Files) -> TextTokenizer:
        return _tokenizer(self, tuple(files.items()))

    def load(self, files: Files, device: str) -> Run:
        tokenizer, nothing = self.tokenizer(files), Rejection("empty_text", "the text gives no token")

        def run(batch: Batch) -> Batch:
            rows = [tokenizer.encode(text) for text in cleaning.clean_rows(batch, self.clean)]
            ids = [np.array(row.ids, np.int32) if row.ids else nothing for row in rows]
            return {TOKENS: ids, "lost_chars": [row.lost for row in rows]}

        return run


@functools.lru_cache(maxsize=4)
def _tokenizer(step: TextStep, files: tuple[tuple[str, ModelFile], ...]) -> TextTokenizer:
    return step.open(step.read(dict(files)), files[0][1].reference)
