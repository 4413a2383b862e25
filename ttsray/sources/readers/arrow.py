"""An Arrow file, as Hugging Face's ``save_to_disk`` writes one for each shard."""

import posixpath
from collections.abc import Iterator

import pyarrow as pa

from ttsray.audio.cells import arrow_batches
from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.readers.json_records import parse_object
from ttsray.sources.readers.typed_columns import TypedColumns

MAX_REMOTE_BYTES = 2 << 30
"""A worker holds a whole file from an object store. One on a disk is mapped."""

_BATCH_ROWS = 4096


def open_arrow(request: Request) -> Listing:
    location = request.location
    _check_state(location)
    first = next(_batches(location), None)
    if first is None:
        raise NotAManifest(f"{location} has no rows.")
    columns = TypedColumns(first.schema, request)
    stat = storage.stat(location)
    if columns.embedded and storage.is_remote(location) and stat and stat.size > MAX_REMOTE_BYTES:
        raise UsageError(f"{location} is over the limit of 2 GiB. Save it again with max_shard_size='500MB'.")

    def rows() -> Iterator[Row]:
        count = 0
        for batch in _batches(location):
            yield from columns.rows(batch, count)
            count += len(batch)

    kind = "arrow (audio inside)" if columns.embedded else "arrow"
    return Listing(location, kind, columns.describe(), rows, columns.notes)


def _batches(location: str) -> Iterator[pa.RecordBatch]:
    try:
        for batch in arrow_batches(location):
            yield from (batch.slice(start, _BATCH_ROWS) for start in range(0, len(batch), _BATCH_ROWS))
    except pa.ArrowInvalid as error:
        raise UsageError(f"{location} is not a whole Arrow file. Copy it again. ({error})") from error


def _check_state(location: str) -> None:
    """``state.json`` tells the shards from what an earlier save or a ``map`` left beside them."""
    folder, name = posixpath.split(location)
    place = f"{folder}/state.json"
    if not storage.stat(place):
        return
    state = parse_object(storage.read_bytes(place).decode(errors="replace"))
    if isinstance(state, str) or not isinstance(files := state.get("_data_files"), list):
        return
    shards = [str(file.get("filename")) for file in files if isinstance(file, dict)]
    if name not in shards:
        raise NotAManifest(f"{location} is not among the shards that state.json lists.")
    if state.get("_indices_data_files"):
        raise UsageError(f"{folder} is a selection of rows in an old layout. Load it and run save_to_disk again.")
    if name == shards[0]:  # once for the folder
        for shard in shards:
            if not storage.stat(f"{folder}/{shard}"):
                raise UsageError(f"{folder} lacks {shard}, which state.json lists. Copy it again.")
