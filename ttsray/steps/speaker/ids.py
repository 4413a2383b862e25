"""The kind ``ids``: a number for each speaker label."""

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.columns import Column
from ttsray.steps.step import NumberingStep


class SpeakerIds(NumberingStep):
    kind: str = "ids"

    def inputs(self) -> list[str]:
        return ["speaker"]

    def outputs(self) -> list[Column]:
        return [Column("speaker_id", "int64")]

    def number(self, labels: pa.ChunkedArray, known: list[str | None]) -> list[str | None]:
        """Known speakers keep their numbers, even while they have no clip. New ones follow in alphabetical order."""
        return known + sorted(set(pc.unique(labels).to_pylist()) - set(known), key=lambda label: label or "")
