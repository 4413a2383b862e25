"""Apply the rejections that earlier runs, or this one, found by decoding a clip or by running a step on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.plan.clips import numbered_rows
from ttsray.plan.inventory import VERDICT_SCHEMA
from ttsray.plan.spec import Spec
from ttsray.store import memos

_VERDICTS = pa.schema([*VERDICT_SCHEMA, ("number", pa.int64()), ("is_remembered", pa.bool_())])
_STAMPS = pa.schema({"block": pa.int32(), "row": pa.int32(), "priority": pa.int32(), "stamp": pa.string()})
_SCOPES = pa.schema({"priority": pa.int32(), "scope": pa.string(), "retried": pa.list_(pa.string())})


@dataclass(frozen=True)
class Verdicts:
    scratch: Scratch
    out: str
    remembered: Sequence[str]
    """The memo's files."""
    new: Sequence[str]
    """Tables in the scratch space, from the journal."""

    def apply(self, database: Database, spec: Spec, blocks: Sequence[str]) -> list[str] | None:
        """Makes the table ``rejected``: block, row, reason, detail.

        Returns the tables that are to become the memo, or None if it is right as it is.
        """
        damaged: list[str] = []
        verdict_count = database.load("verdicts", _VERDICTS, self._read(damaged))
        if not (verdict_count or damaged):
            database.create("rejected", "SELECT 0 AS block, 0 AS row, reason, detail FROM verdicts")
            return None
        scopes = list(dict.fromkeys(spec.scopes.values()))
        named = {scope for (scope,) in database.rows("SELECT DISTINCT scope FROM verdicts")}
        priorities = [priority for priority, scope in enumerate(scopes) if scope.id in named]
        in_force = [(priority, scopes[priority].id, scopes[priority].retried) for priority in priorities]
        database.add("scopes", pa.Table.from_struct_array(pa.array(in_force, pa.struct(_SCOPES))))

        def stamps() -> Iterator[pa.Table]:
            for clips in numbered_rows(self.scratch, blocks, ["audio_stamp", "row_stamp", *spec.reads]):
                for priority in priorities:
                    own = scopes[priority].stamps(clips)
                    yield with_columns(clips, priority=pa.repeat(priority, len(clips)), stamp=own)

        database.load("stamps", _STAMPS, stamps() if priorities else ())
        database.create(
            "in_force",
            """SELECT priority, stamp, min(number) AS number FROM verdicts JOIN scopes USING (scope)
               WHERE NOT list_contains(retried, reason) GROUP BY ALL""",
        )
        database.create("hits", "SELECT block, row, priority, number FROM stamps JOIN in_force USING (priority, stamp)")
        database.create("first_hits", "SELECT block, row, arg_min(number, priority) AS number FROM hits GROUP BY ALL")
        database.create("rejected", "SELECT block, row, reason, detail FROM first_hits JOIN verdicts USING (number)")

        lasting = database.create(
            "lasting", "FROM verdicts SEMI JOIN hits USING (number) WHERE scope <> $run", run=spec.run_id
        )
        remembered = database.value("SELECT count(*) FROM verdicts WHERE is_remembered")
        still_remembered = database.value("SELECT count(*) FROM lasting WHERE is_remembered")
        if lasting == remembered == still_remembered and not damaged:
            return None
        tables = database.tables(f"SELECT {', '.join(VERDICT_SCHEMA.names)} FROM lasting ORDER BY number")
        return [self.scratch.put(table.cast(VERDICT_SCHEMA)) for table in tables]

    def _read(self, damaged: list[str]) -> Iterator[pa.Table]:
        count = 0
        for name in (*self.remembered, *self.new):
            is_remembered = name in self.remembered
            table = memos.recall(self.out, name) if is_remembered else self.scratch.get(name)
            if "stamp" not in table.column_names:
                damaged.append(name)
                continue
            numbers = pa.array(np.arange(count, count + len(table)))
            yield with_columns(table, number=numbers, is_remembered=pa.repeat(is_remembered, len(table)))
            count += len(table)
