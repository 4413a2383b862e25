"""Values by key, for formats that spread a row over several files."""

import itertools
import pickle
import sqlite3
import weakref
from collections.abc import Iterable
from typing import Any

MAX_IN_MEMORY = 150_000


class Lookup:
    """A dict while it is small, and beyond that a temporary file. Of equal keys the first counts, or the last."""

    def __init__(self, pairs: Iterable[tuple[str, Any]], *, last_counts: bool = False) -> None:
        pairs = iter(pairs)
        head = list(itertools.islice(pairs, MAX_IN_MEMORY))
        if len(head) < MAX_IN_MEMORY:
            self.get = dict(head if last_counts else reversed(head)).get
            return
        database = sqlite3.connect("", check_same_thread=False)  # with no name, the file goes when it is closed
        weakref.finalize(self, database.close)
        try:
            database.execute("CREATE TABLE pairs (key BLOB PRIMARY KEY, value BLOB)")
            rows = ((_encoded(key), pickle.dumps(value)) for key, value in itertools.chain(head, pairs))
            database.executemany(f"INSERT OR {'REPLACE' if last_counts else 'IGNORE'} INTO pairs VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise OSError(f"a temporary file could not be written ({error})") from error

        def get(key: str) -> Any:
            found = database.execute("SELECT value FROM pairs WHERE key = ?", [_encoded(key)]).fetchone()
            return found and pickle.loads(found[0])

        self.get = get  # type: ignore[assignment]


def _encoded(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
