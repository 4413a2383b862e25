"""What a check found, and ``flags.parquet``, which holds all of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_SCHEMA = pa.schema({"id": "string", "flag": "string", "score": "float32", "detail": "string", "other_id": "string"})
_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Finding:
    """Rows are numbered in stored order. Details are written on demand, since every row may be flagged."""

    flag: str
    rows: np.ndarray
    """The flagged rows, worst first."""
    scores: np.ndarray
    describe: Callable[[int], str]
    others: np.ndarray
    """For each flagged row, a row to compare it with, or -1."""


def find(
    flag: str, flagged: np.ndarray, scores: np.ndarray, describe: Callable[[int], str], others: np.ndarray | None = None
) -> Finding:
    """The arrays have one value for every row of the dataset. A higher score is worse."""
    rows = np.flatnonzero(flagged)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    compared = np.full(len(rows), -1, np.int32) if others is None else others[rows]
    return Finding(flag, rows.astype(np.int32), scores[rows].astype(np.float32), describe, compared)


def flags_parquet(findings: Iterable[Finding], ids: pa.Array, content_key: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    schema = _SCHEMA.with_metadata({"content_key": content_key})
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        for finding in findings:
            for start in range(0, len(finding.rows), _BATCH_ROWS):
                batch = slice(start, start + _BATCH_ROWS)
                rows, others = finding.rows[batch], finding.others[batch]
                columns = {
                    "id": ids.take(rows),
                    "flag": [finding.flag] * len(rows),
                    "score": finding.scores[batch],
                    "detail": [finding.describe(row) for row in rows.tolist()],
                    "other_id": ids.take(pa.array(others, mask=others < 0)),
                }
                writer.write_table(pa.table(columns, schema))
    return sink.getvalue()


def shorten(text: object, limit: int = 80) -> str:
    whole = str(text)
    return whole if len(whole) <= limit else f"{whole[: limit - 1]}…"
