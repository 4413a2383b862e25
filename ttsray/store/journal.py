"""The driver's commits since the last publishing: which staged shards count, and which rows were rejected."""

import uuid
from collections.abc import Callable, Iterator

from pydantic import BaseModel, ValidationError

from ttsray.core import storage
from ttsray.core.batching import batched
from ttsray.core.threads import in_threads
from ttsray.store.dataset import Shard

FOLDER = ".ttsray/journal"
_COMMITS_PER_PAGE = 100
_FILES_AT_ONCE = 64


class Verdict(BaseModel):
    """A rejection. It holds for the row or audio with this stamp, for as long as the settings give this scope."""

    stamp: str
    scope: str
    reason: str
    detail: str


class Commit(BaseModel):
    fingerprints: dict[str, str]
    """By section, and under ``SCHEMA_KEY``."""
    shards: list[Shard] = []
    verdicts: list[Verdict] = []


class Journal:
    """Each commit is a file. Every hundred are written once more as a page, which is then read in their place."""

    def __init__(self, out: str, write: Callable[[str, bytes], None]) -> None:
        self._out, self._write = out, write
        self._page_name = uuid.uuid4().hex
        self._page: list[bytes] = []

    def add(self, commit: Commit) -> None:
        line = commit.model_dump_json().encode()
        self._write(f"{FOLDER}/{self._page_name}-{len(self._page):02}.json", line)
        self._page.append(line)
        if len(self._page) == _COMMITS_PER_PAGE:
            self._write(f"{FOLDER}/{self._page_name}.jsonl", b"\n".join(self._page))
            self._page_name, self._page = uuid.uuid4().hex, []

    def __iter__(self) -> Iterator[Commit]:
        folder = f"{self._out}/{FOLDER}"
        names = set(storage.list_names(folder))
        pages = {name for name in names if name.endswith(".jsonl")}
        commits = (name for name in names if name.endswith(".json"))
        on_no_page = {name for name in commits if f"{name.partition('-')[0]}.jsonl" not in pages}
        for some in batched(sorted(pages | on_no_page), _FILES_AT_ONCE):
            contents = in_threads(storage.read_bytes, [f"{folder}/{name}" for name in some], folder)
            for line in b"\n".join(contents).split(b"\n"):
                try:
                    yield Commit.model_validate_json(line)
                except ValidationError:
                    continue  # its rows count as not done, and are done again
