"""What the text steps share: cleaning, then a tokenizer."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.model_files import ModelFile
from ttsray.steps.step import Batch, Files, Run, Step
from ttsray.steps.text import cleaning
from ttsray.text.tokenizers import TextTokenizer
from ttsray.text.words import SPOKEN_TEXT

TOKENS = "text_tokens"

Label = Literal["language", "speaker"]
Rewrite = Callable[[str, str | None], str]
"""From a cleaned text and its row's label to what the tokenizer reads. It may raise a ``Rejection``."""


@dataclass(frozen=True)
class TextEncoder:
    steps: Sequence[str]
    tokenizer: TextTokenizer
    label: Label | None = None
    rewrite: Rewrite | None = None
    usual_language: str | None = None
    """For phonemes."""

    def __call__(self, text: str, *, language: str | None = None, speaker: str | None = None) -> list[int]:
        """``language`` and ``speaker`` count only for a tokenizer or a cleaning step that reads that column."""
        text = cleaning.clean_text(text, self.steps, language=language or self.usual_language)
        label = language if self.label == "language" else speaker
        try:
            text = self.rewrite(text, label) if self.rewrite else text
        except Rejection as rejection:
            raise UsageError(f"The text cannot be encoded: {rejection.detail}.") from rejection
        return self.tokenizer.encode(text).ids


class TextStep(Step):
    clean: Annotated[tuple[str, ...], BeforeValidator(cleaning.parse_steps)] = ()
    as_written: bool = False
    """Whether to tokenize ``text`` even where a row has ``spoken_text``."""

    asset_name: ClassVar[str] = "tokenizer.json"
    pt_dtype: ClassVar[Literal["int32", "int64"]] = "int64"

    is_quick = True
    earlier_values: ClassVar[Mapping[str, Any]] = {"as_written": False}
    not_fingerprinted: ClassVar[Collection[str]] = ("model",)

    def inputs(self) -> list[str]:
        return [*cleaning.columns_read(self.clean), *([self.label] if self.label else [])]

    def optional_inputs(self) -> list[str]:
        return [] if self.as_written else [SPOKEN_TEXT]

    @property
    def label(self) -> Label | None:
        """The column that ``rewriter`` reads beside the text, if there is one."""
        return None

    def rewriter(self, tokenizer: TextTokenizer, assets: Mapping[str, bytes]) -> Rewrite:
        """For a step with a ``label``. ``assets`` are its ``stored_assets``."""
        raise NotImplementedError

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
        tokenizer = self.tokenizer(files)
        tokens, lost = self.outputs()
        return [replace(tokens, vocab_size=tokenizer.vocab_size, pad_id=tokenizer.pad_id), lost]

    def stored_facts(self, files: Files) -> dict[str, Any]:
        return {"pt_dtype": self.pt_dtype, "tokenizer": self.asset_name}

    def stored_assets(self, files: Files) -> dict[str, bytes]:
        return {self.asset_name: self.read(files)}

    def tokenizer(self, files: Files) -> TextTokenizer:
        return _tokenizer(self, tuple(files.items()))

    def load(self, files: Files, device: str) -> Run:
        tokenizer, nothing = self.tokenizer(files), Rejection("empty_text", "the text gives no token")
        rewrite = self.rewriter(tokenizer, self.stored_assets(files)) if self.label else None

        def encode(text: str | Rejection, label: str | None) -> tuple[np.ndarray | Rejection, str]:
            if isinstance(text, Rejection):
                return text, ""
            if not text:
                return nothing, ""
            try:
                ids, lost = tokenizer.encode(rewrite(text, label) if rewrite else text)
            except Rejection as rejection:
                return rejection, ""
            return np.array(ids, np.int32) if ids else nothing, lost

        def run(batch: Batch) -> Batch:
            texts = cleaning.clean_or_reject(batch, self.clean)
            rows = list(map(encode, texts, batch[self.label] if self.label else [None] * len(texts)))
            return {TOKENS: [ids for ids, _ in rows], "lost_chars": [lost for _, lost in rows]}

        return run


@functools.lru_cache(maxsize=4)
def _tokenizer(step: TextStep, files: tuple[tuple[str, ModelFile], ...]) -> TextTokenizer:
    return step.open(step.read(dict(files)), files[0][1].reference)
