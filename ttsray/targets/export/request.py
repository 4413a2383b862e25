"""What the user asked an export for, and the means to do it."""

import functools
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.system import usable_cores
from ttsray.core.tasks import Tasks
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import Selected, Selection, select_rows
from ttsray.text.languages import tag_of

_RATES = (8_000, 192_000)
_LOUDNESS = (-60, -5)
_REMOTE_THREADS = 16
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class ExportProgress(Protocol):
    def begin(self, text: str, clips: int, audio_s: float) -> None: ...

    def advance(self, clips: int, audio_s: float) -> None: ...


@dataclass(frozen=True)
class ExportRequest:
    dataset: StoredDataset
    selection: Selection
    to: Path
    progress: ExportProgress
    database: Database
    tasks: Tasks = field(default_factory=Tasks)
    models: str | None = None
    sample_rate: int | None = None
    loudness: float | None = None
    trim: bool = False
    language: str | None = None

    def __post_init__(self) -> None:
        if self.sample_rate is not None and not _RATES[0] <= self.sample_rate <= _RATES[1]:
            raise UsageError(f"--sample-rate {self.sample_rate}: give {_RATES[0]} to {_RATES[1]} Hz, such as 22050.")
        if self.loudness is not None and not _LOUDNESS[0] <= self.loudness <= _LOUDNESS[1]:
            raise UsageError(f"--loudness {self.loudness:g}: give {_LOUDNESS[0]} to {_LOUDNESS[1]} LUFS, such as -23.")
        if self.language is not None and not tag_of(self.language)[:2].isalpha():
            raise UsageError(f"--language {self.language!r}: give a code, such as en or pt-BR.")

    @functools.cached_property
    def selected(self) -> Selected:
        return select_rows(self.dataset, self.selection)

    @property
    def shapes_audio(self) -> bool:
        return self.sample_rate is not None or self.loudness is not None or self.trim

    def begin(self, text: str, clips: int, audio_s: float, rows: int) -> None:
        """Announce work that costs as much as so many rows. Ray starts first, since that takes over the bar."""
        self.tasks.expect(rows)
        if self.tasks.is_large:
            self.tasks.start()
        self.progress.begin(text, clips, audio_s)

    def map(self, function: Callable[[_In], _Out], items: Sequence[_In], *, waits: bool = False) -> Generator[_Out]:
        """In tasks if the work is large, else in a thread for each core: decoders, NumPy and programs free the GIL."""
        if self.tasks.is_large:
            yield from self.tasks.map(function, items)
            return
        threads = max(usable_cores(), _REMOTE_THREADS if waits else 1)
        with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
            yield from pool.map(function, items)
