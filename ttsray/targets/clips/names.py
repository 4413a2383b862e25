"""Names that are safe in any list and on any file system.

Letters and digits of any script stay, and the rest is escaped as in a URL, so distinct labels stay distinct. Names that
are too long, or that differ only in what a file system may ignore, end in a hash.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.targets.export.spool import load_rows

_DOUBTFUL = re.compile(r"^[.-]|[^A-Za-z0-9_.-]")
_MAX_NAME_BYTES = 200


class SafeName(NamedTuple):
    name: str
    folded: str
    """Equal for names that a file system may take for one."""
    name_if_clashing: str


def safe_name(label: str) -> SafeName:
    name = _DOUBTFUL.sub(_escaped, label)
    encoded = name.encode()
    hashed = f"{encoded[:_MAX_NAME_BYTES].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:16]}"
    folded = unicodedata.normalize("NFC", name).casefold()
    return SafeName(hashed if len(encoded) > _MAX_NAME_BYTES else name, folded, hashed)


def settle_clashes(database: Database, table: str) -> None:
    """Make ``name`` distinct in a table that has the columns of ``SafeName``, and drop the other two."""
    database.create("clashes", f"SELECT folded FROM {table} GROUP BY folded HAVING count(*) > 1")
    database.create(
        table,
        f"""SELECT {table}.* EXCLUDE (folded, name_if_clashing)
            REPLACE (CASE WHEN clashes.folded IS NULL THEN name ELSE name_if_clashing END AS name)
        FROM {table} LEFT JOIN clashes ON {table}.folded = clashes.folded""",
    )


def load_safe_names(database: Database, table: str, labels: Iterable[str]) -> dict[str, str]:
    """Make a table of each ``label`` and its ``name``, and return those pairs."""
    schema = pa.schema(dict.fromkeys(["label", *SafeName._fields], pa.string()))
    load_rows(database, table, schema, ((label, *safe_name(label)) for label in labels))
    settle_clashes(database, table)
    return dict(database.rows(f"SELECT label, name FROM {table}"))


def _escaped(match: re.Match[str]) -> str:
    char = match[0]
    if char.isascii():
        return f"%{ord(char):02X}"
    return char if unicodedata.category(char)[0] in "LMN" else quote(char)
