"""``dataset.json``, the commit point, and reading the dataset that it describes."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from ttsray.core import storage
from ttsray.core.columns import Column
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import ROW_COLUMNS
from ttsray.store import upgrade
from ttsray.store.suspects import report_damage

FORMAT_VERSION = 1
INFO_NAME = "dataset.json"
_REBUILD = "If ttsray wrote it, delete it and run the same prepare command again to rebuild it."
_SMALL_SHARD_BYTES = 4 << 20
_REREADS = 4

_T = TypeVar("_T")


class StoredFile(BaseModel):
    """An immutable file. The name is relative to the dataset's folder."""

    name: str
    bytes: int
    sha256: str


class Shard(StoredFile):
    rows: int
    audio_s: float


class ModelRecord(BaseModel):
    reference: str
    sha256: str


class PartRecord(BaseModel):
    fingerprint: str
    columns: list[str]
    models: dict[str, ModelRecord] = {}
    assets: dict[str, StoredFile] = {}
    facts: dict[str, Any] = {}


class Counts(BaseModel):
    """Rows are clips. Where a recipe slices recordings, the sources' own rows are counted as recordings."""

    rows_in: int
    rows_kept: int
    rows_rejected: int
    recordings_in: int
    recordings_kept: int
    recordings_rejected: int
    audio_s: float
    rejected_by_reason: dict[str, int] = {}
    rejected_s_by_reason: dict[str, float] = {}
    """Seconds of audio, for the rejected rows whose length is known."""


class DatasetInfo(BaseModel):
    format: Literal["ttsray"] = "ttsray"
    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    command: dict[str, Any] | None = None
    """The sources, options and settings, which ``update`` repeats. The first release wrote none."""
    parts: dict[str, PartRecord]
    layout_fingerprint: str = ""
    columns: list[Column] = []
    """What the recipe made. The first release wrote none: ``StoredDataset.columns`` serves either."""
    vocab_sizes: dict[str, int] = {}
    pad_ids: dict[str, int] = {}
    carried_columns: list[str] = []
    speakers: list[str | None] = []
    """The label of each ``speaker_id``, for recipes that number speakers."""
    pt: list[str] = []
    counts: Counts
    rejected: StoredFile
    bindings: StoredFile | None = None
    """The corrections that the last run read, each with the sound that it was made for."""
    has_namesakes: bool = True
    """Whether any id has a suffix that tells it from another. Earlier releases did not say."""
    shards: list[Shard]

    def same_as(self, other: "DatasetInfo") -> bool:
        """The same dataset may be asked for in other words."""
        return self.model_copy(update={"command": other.command, "has_namesakes": other.has_namesakes}) == other

    def section_of(self, column: str) -> str | None:
        """The section of the recipe that made a column."""
        return next((section for section, part in self.parts.items() if column in part.columns), None)

    def settings_of(self, column: str) -> dict[str, Any]:
        """Of the step that made a column; nothing if none did."""
        return self.recipe.get(self.section_of(column) or "") or {}

    def part_of(self, column: str) -> PartRecord:
        """For a column that a step made."""
        return self.parts[str(self.section_of(column))]


class DatasetChanged(TtsrayError):
    """A later run replaced the dataset while it was being read. Open it again."""


@dataclass(frozen=True)
class StoredDataset:
    """One published state of a dataset. Rows are in no particular order; ids are unique."""

    location: str
    info: DatasetInfo

    @property
    def content_key(self) -> str:
        """Changes whenever any row does."""
        return hashlib.sha256("".join(sorted(shard.sha256 for shard in self.info.shards)).encode()).hexdigest()[:32]

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """What the recipe made, and the source's arrays."""
        fields = [field for field in self.schema() if field.name not in ROW_COLUMNS]
        found = list(filter(None, map(Column.of, fields)))
        carried = [column for column in found if column.name in self.info.carried_columns]
        others = [column for column in found if column not in carried]
        made = self.info.columns or upgrade.declare_columns(others, self.info)
        arrays = [column for column in carried if column.shape]
        return {column.name: column for column in (*made, *arrays)}

    @property
    def length_column(self) -> Column | None:
        return next((column for column in self.columns.values() if column.is_length), None)

    def require_rows(self) -> None:
        if not self.info.shards:
            raise UsageError(f"{self.location} has no rows. Its rejected.parquet says why.")

    def locate(self, file: StoredFile) -> str:
        return f"{self.location}/{file.name}"

    def schema(self) -> pa.Schema:
        with self._reading(self.info.shards[0]) as file:
            return pq.read_schema(file)

    def read_shard(self, shard: Shard, columns: Sequence[str] | None = None, *, at_once: bool = False) -> pa.Table:
        """``at_once`` fetches the whole file in one request, for a reader that wants nearly every column."""
        with self._reading(shard) as file:
            read = functools.partial(read_parquet, pa.BufferReader(file.read()) if at_once else file)
            table = upgrade.read_as_today(read, columns, self.info)
        self._check_footer(shard, len(table), columns, table.column_names)
        return table

    def read_in_parts(self, shard: Shard, columns: Sequence[str]) -> Iterator[pa.Table]:
        """A row group at a time. Decoding a whole shard takes several times its size in memory."""
        if shard.bytes <= _SMALL_SHARD_BYTES:
            yield self.read_shard(shard, columns)
            return
        with self._reading(shard) as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
            self._check_footer(shard, sum(sizes), columns, parquet.schema_arrow.names)
            for group in range(len(sizes)):
                read = functools.partial(parquet.read_row_group, group, use_threads=False)
                yield upgrade.read_as_today(read, columns, self.info)

    @contextlib.contextmanager
    def open_shard(self, shard: Shard, *, many_columns: bool = False) -> Iterator[pq.ParquetFile]:
        """For a reader that wants a part. Left to itself, Arrow fetches 64 kB to find a footer of a few.

        With ``many_columns``, neighbouring ones come in one request, with the small ones between them.
        """
        with self._reading(shard) as file:
            footer_bytes = int.from_bytes(file.read_at(4, max(file.size() - 8, 0)), "little") + 8
            footer = pq.read_metadata(pa.BufferReader(file.read_at(footer_bytes, max(file.size() - footer_bytes, 0))))
            self._check_footer(shard, footer.num_rows, (), ())
            yield pq.ParquetFile(file, metadata=footer, page_checksum_verification=True, pre_buffer=many_columns)

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """One table per shard."""
        return (self.read_shard(shard, columns) for shard in self.info.shards)

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.tables(columns))

    def rejected(self) -> pa.Table:
        with self._reading(self.info.rejected) as file:
            return read_parquet(file)

    def check(self, file: StoredFile) -> str:
        """The location of a file that matches its checksum. Of any other, the next run is told."""
        if damage := damage_in(self.location, file):
            raise self._fault(file, damage)
        return self.locate(file)

    def is_latest(self) -> bool:
        return open_dataset(self.location).info.same_as(self.info)

    def require_latest(self) -> None:
        if not self.is_latest():
            raise DatasetChanged(f"{self.location} was updated while it was being read. Try again.")

    @contextlib.contextmanager
    def _reading(self, file: StoredFile) -> Iterator[pa.NativeFile]:
        try:
            with storage.open_file(self.locate(file)) as opened:
                yield opened
        except FileNotFoundError as error:
            raise self._fault(file, "is missing") from error
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise TtsrayError(f"{self.check(file)} cannot be read ({error}).") from error

    def _check_footer(self, shard: Shard, rows: int, wanted: Sequence[str] | None, found: Sequence[str]) -> None:
        """Parquet has checksums for its pages, and none for the footer. The first shard's footer gave ``wanted``."""
        if rows != shard.rows or set(wanted or ()).difference(found):
            self.check(shard)
            self.check(self.info.shards[0])

    def _fault(self, file: StoredFile, damage: str) -> TtsrayError:
        self.require_latest()
        return TtsrayError(f"{self.locate(file)} {damage}. {report_damage(self.location, [file.name])}")


def damage_in(out: str, file: StoredFile) -> str | None:
    """What is wrong with a stored file, if anything. It is read a piece at a time."""
    digest = hashlib.sha256()
    try:
        for piece in storage.read_pieces(f"{out}/{file.name}"):
            digest.update(piece)
    except FileNotFoundError:
        return "is missing"
    return None if digest.hexdigest() == file.sha256 else "is damaged: it does not match its checksum"


def read_parquet(file: pa.NativeFile, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(file, page_checksum_verification=True).read(None if columns is None else list(columns))


def find_dataset(out: str | os.PathLike[str]) -> StoredDataset | None:
    """The dataset published at ``out``, or None if there is none yet."""
    location = storage.absolute(out)
    path = f"{location}/{INFO_NAME}"
    if not storage.stat(path):
        return None
    try:
        fields = json.loads(storage.read_bytes(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON ({error}). {_REBUILD}") from error
    if not isinstance(fields, dict) or "format_version" not in fields:
        raise UsageError(f"{path} was not written by ttsray. Choose another folder.")
    if fields["format_version"] != FORMAT_VERSION:
        raise UsageError(
            f"{location} has format version {fields['format_version']}, and this ttsray reads version "
            f"{FORMAT_VERSION}. Upgrade ttsray to open a newer dataset."
        )
    try:
        return StoredDataset(location, DatasetInfo.model_validate(fields))
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        raise UsageError(f"{path} is damaged: {field}: {problem['msg']}. {_REBUILD}") from error


def open_dataset(out: str | os.PathLike[str]) -> StoredDataset:
    dataset = find_dataset(out)
    if dataset is None:
        raise UsageError(
            f"{os.fspath(out)} holds no {INFO_NAME}. "
            "Give the --out folder of a finished ttsray prepare, or run that command again."
        )
    return dataset


def read_latest(out: str | os.PathLike[str], read: Callable[[StoredDataset], _T]) -> _T:
    """Open a dataset and call ``read``. If a run replaces the dataset meanwhile, start again."""
    for _ in range(_REREADS):
        with contextlib.suppress(DatasetChanged):
            return read(open_dataset(out))
    return read(open_dataset(out))
