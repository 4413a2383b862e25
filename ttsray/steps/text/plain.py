"""The kind ``plain``: the transcript, cleaned and not tokenized, for trainers that tokenize it themselves."""

from collections.abc import Collection
from typing import Annotated

from pydantic import BeforeValidator

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.step import Files, Part, Run, Step
from ttsray.steps.text import cleaning

CLEAN_TEXT = "clean_text"


class Plain(Step):
    kind: str = "plain"
    clean: Annotated[tuple[str, ...], BeforeValidator(cleaning.parse_steps)] = ()

    is_quick = True

    def inputs(self) -> list[str]:
        return cleaning.columns_read(self.clean)

    def outputs(self) -> list[Column]:
        return [Column(CLEAN_TEXT, "string")]

    def check_inputs(self, available: Collection[str]) -> None:
        cleaning.check_columns(available, self.clean)

    def load(self, files: Files, device: str) -> Run:
        nothing = Rejection("empty_text", "cleaning leaves nothing of the text")
        return lambda batch: {CLEAN_TEXT: [text or nothing for text in cleaning.clean_or_reject(batch, self.clean)]}


PARTS: list[type[Part]] = [Plain]
