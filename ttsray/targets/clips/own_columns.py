"""The source's own scalar columns, for JSON Lines in which Arrow must find the same types on every side."""

import io
import itertools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from ttsray.core.wording import printable
from ttsray.sources import recordings
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.rows import ExportClip, clips_with
from ttsray.targets.export.spool import load_rows

_SCHEMA = pa.schema({"id": pa.string(), "value": pa.string()})
_TYPED_LINES = 5000  # a loader takes the types from the start of a list


class OwnColumns:
    def __init__(self, layout: ClipLayout) -> None:
        self._database = layout.database
        self._sides = list(layout.filled_sides)
        carried = layout.dataset.info.carried_columns  # with some that the engine added
        own = {name for name in carried if not name.startswith("_") and name not in recordings.COLUMNS.names}
        self._names = [field.name for field in layout.dataset.schema() if field.name in own and _is_scalar(field.type)]
        rows = layout.stored(self._names) if self._names else ()
        load_rows(self._database, "own", _SCHEMA, ((clip.id, json.dumps(row)) for clip, row in rows))
        self._as_text: list[str] = []
        self._as_text = self._differing()  # found while nothing is written as text yet
        for name in self._differing():
            self._names.remove(name)
            layout.remarks.append(f"The column {printable(name)} is left out: only one side would be read as dates.")

    def of_side(self, side: str) -> Iterator[tuple[ExportClip, dict[str, Any]]]:
        for clip, row in clips_with(self._database, "own", side):
            values = json.loads(row or "{}", parse_constant=lambda _: None)  # Arrow reads no NaN
            yield clip, {name: self._written(name, values[name]) for name in self._names}

    def _written(self, name: str, value: Any) -> Any:
        """Nulls alone tell no type. So a column in which a side has nothing else becomes text, which can be empty."""
        if name not in self._as_text:
            return value
        return "" if value is None else str(value)

    def _differing(self) -> list[str]:
        """The columns for which Arrow would find no type, or another on each side."""
        if not self._names:
            return []
        schemas = []
        for side in self._sides:
            lines = (json.dumps(values) for _, values in itertools.islice(self.of_side(side), _TYPED_LINES))
            text = "\n".join(lines).encode()
            options = pyarrow.json.ReadOptions(block_size=len(text) + 1)
            schemas.append(pyarrow.json.read_json(io.BytesIO(text), options).schema)
        differing = []
        for name in self._names:
            types = {schema.field(name).type for schema in schemas}
            if len(types) > 1 or pa.null() in types:
                differing.append(name)
        return differing


def _is_scalar(kind: pa.DataType) -> bool:
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return is_number or kind in (pa.string(), pa.large_string(), pa.bool_())
