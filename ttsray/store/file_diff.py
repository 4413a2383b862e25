"""Compare the files that a folder should hold with those that were written, and those that it holds now.

A dataset's ``pt/`` and every export are brought up to date from this one comparison. It takes three tables:

| Table | A row for each | Columns |
|---|---|---|
| ``wanted`` | File that should be there | ``name``, and ``key``, which changes whenever the content may |
| ``recorded`` | File that was written | ``name``, ``recorded_key``, ``size``, ``time`` |
| ``found`` | File that is there | ``name``, ``size_now``, ``time_now`` |
"""

import pyarrow as pa

from ttsray.core.database import Database

FOUND = pa.schema({"name": pa.string(), "size_now": pa.int64(), "time_now": pa.int64()})


def diff_files(database: Database) -> None:
    """Make the table ``files``: a row for each name, with all columns of the three tables and five conditions."""
    database.create(
        "wanted_or_recorded",
        """SELECT *, wanted.name IS NOT NULL AS in_wanted, recorded.name IS NOT NULL AS in_recorded
        FROM wanted FULL JOIN recorded USING (name)""",
    )
    database.create(
        "files",
        """SELECT * EXCLUDE (in_wanted, in_recorded),
            in_wanted IS TRUE AS is_wanted,
            in_recorded IS TRUE AS is_recorded,
            size_now IS NOT NULL AS is_there,
            (key = recorded_key) IS TRUE AS is_current,
            (size = size_now AND time = time_now) IS TRUE AS is_untouched
        FROM wanted_or_recorded FULL JOIN found USING (name)""",
    )
