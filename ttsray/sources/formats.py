"""Which reader a file goes to."""

import codecs
import posixpath
from collections.abc import Callable

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.sources.listing import Listing, NotAManifest, Request
from ttsray.sources.options import SourceOptions
from ttsray.sources.readers.arrow import open_arrow
from ttsray.sources.readers.json_manifest import open_json
from ttsray.sources.readers.json_records import json_kind
from ttsray.sources.readers.kaldi import KALDI_FILES, open_kaldi
from ttsray.sources.readers.known_corpus import known_corpora
from ttsray.sources.readers.lhotse import open_lhotse
from ttsray.sources.readers.parquet import open_parquet
from ttsray.sources.readers.table import open_table
from ttsray.sources.readers.webdataset import open_webdataset
from ttsray.sources.tables.column_orders import COLUMN_ORDERS
from ttsray.sources.tables.lines import byte_chunks, text_chunks

READERS: dict[str, Callable[[Request], Listing]] = {
    "table": open_table,
    **dict.fromkeys(COLUMN_ORDERS, open_table),
    "jsonl": open_json,
    "json": open_json,
    "lhotse": open_lhotse,
    "kaldi": open_kaldi,
    "parquet": open_parquet,
    "arrow": open_arrow,
    "webdataset": open_webdataset,
    **{name: corpus.open for name, corpus in known_corpora().items()},
}
FORMATS = (*READERS, "folder")


def open_manifest(request: Request) -> Listing:
    if request.options.format == "folder":
        raise UsageError(f"--format folder takes folders and audio files, and {request.location} is neither.")
    listing = READERS[request.options.format or _detect(request)](request)
    stat = storage.stat(listing.source)
    listing.size = stat.size if stat else 0
    return listing


def _detect(request: Request) -> str:
    location = request.location
    folder, name = posixpath.split(location)
    if name in KALDI_FILES and storage.stat(f"{folder}/wav.scp"):
        return "kaldi"
    head = next(byte_chunks(location), b"")
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return "arrow"
    if head[257:262] == b"ustar":
        with storage.open_file(location) as file:
            if file.read(262) == head[:262]:
                return "webdataset"
        raise NotAManifest(f"{location} is a compressed tar, so its clips cannot be read one by one. Run gunzip on it.")
    if head.startswith(b"PK\x03\x04"):
        raise NotAManifest(f"{location} is a zip archive or a spreadsheet. Unpack it, or save it as CSV.")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or request.options.codec().name != "utf-8"
    if b"\0" in head[:200] and not wide:
        raise NotAManifest(f"{location} is not a manifest: it is not text. If it is UTF-16, add --encoding utf-16le.")
    known = None if request.options.column_order() else corpus_of(location, request.options)
    return known or json_kind(location, request.options) or "table"


def corpus_of(location: str, options: SourceOptions) -> str | None:
    """The well-known corpus whose list this text file is."""
    head = next(text_chunks(location, options), "").lstrip()
    return next((name for name, corpus in known_corpora().items() if corpus.claims(location, head)), None)
