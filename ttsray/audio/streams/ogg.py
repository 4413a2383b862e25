"""An Ogg file may be a chain of whole streams, and libsndfile reads only the first."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ttsray.audio.streams import flac
from ttsray.audio.streams.source import CHUNK_BYTES, Source, Stream

MARK = b"OggS\0"
_PAGE = struct.Struct("<5sBqII4xB")
_BEGINS, _ENDS = 2, 4
_FLAC = b"\x7fFLAC"
_FLAC_PREFIX_BYTES = 9
_SNDFILE_CODECS = (b"\x01vorbis", b"OpusHead")


class _Page(NamedTuple):
    start: int
    body: range
    begins: bool
    ends: bool
    granule: int
    serial: int
    number: int


def streams(source: Source, start: int, recognised: bool) -> list[Stream]:
    if recognised and source.costly and _seems_single(source, start):
        return []
    found = [_stream(source, pages) for pages in _links(source, start)]
    return [] if len(found) == 1 and (recognised or _is_for_sndfile(found[0])) else found


def marked_end(source: Source, start: int) -> int | None:
    """The end of the last page, if that page is whole and marked as its stream's last."""
    for stop in range(source.size, start, -CHUNK_BYTES // 4):
        for at in reversed(list(source.find(MARK, max(stop - CHUNK_BYTES // 4, start), stop))):
            if page := _page(source, at):
                return page.body.stop if page.ends and page.body.stop <= source.size else None
    return None


def _is_for_sndfile(stream: Stream) -> bool:
    return len(stream.pieces) == 1 and not stream.demuxer


def _links(source: Source, start: int) -> Iterator[list[_Page]]:
    link: list[_Page] = []
    page = _next_page(source, start)
    while page:
        if link and page.begins and not link[-1].begins:  # the tracks of a video all begin together
            yield link
            link = []
        link.append(page)
        # A page that was cut off claims bytes of whatever follows it.
        page = _page(source, page.body.stop) or _next_page(source, page.start + 1)
    if link:
        yield link


def _stream(source: Source, pages: list[_Page]) -> Stream:
    head = source.read(pages[0].body.start, _FLAC_PREFIX_BYTES + flac.HEADER_BYTES)
    whole = range(pages[0].start, min(pages[-1].body.stop, source.size))
    is_cut = not pages[-1].ends
    if sum(page.begins for page in pages) > 1 or not head.startswith((_FLAC, *_SNDFILE_CODECS)):
        return Stream((whole,), demuxer="ogg", is_cut=is_cut)
    if not head.startswith(_FLAC):
        return Stream((whole,), is_cut=is_cut)
    # The pages' bodies, end to end, are a plain FLAC file.
    header = flac.with_length(head[_FLAC_PREFIX_BYTES:], max(0, *(page.granule for page in pages)))
    return Stream((header, *(page.body for page in pages[1:])), is_cut=is_cut)


def _seems_single(source: Source, start: int) -> bool:
    """Whether pages from all over the file belong to its first stream, and their numbers grow with the offset."""
    first, offset, later = _page(source, start), source.size - CHUNK_BYTES // 4, None
    while offset > start + CHUNK_BYTES // 4:
        page = _next_page(source, offset) or _next_page(source, max(start, offset - CHUNK_BYTES))
        if not (first and page) or page.serial != first.serial or (later and later.number < 1.5 * page.number - 2):
            return False
        if not later and not _runs_to_the_end(source, page):
            return False
        offset, later = start + (offset - start) // 2, page
    return True


def _runs_to_the_end(source: Source, page: _Page) -> bool:
    while following := _page(source, page.body.stop):
        if following.begins:
            return False
        page = following
    return page.body.stop == source.size


def _next_page(source: Source, at: int) -> _Page | None:
    return next(filter(None, (_page(source, offset) for offset in source.find(MARK, at))), None)


def _page(source: Source, at: int) -> _Page | None:
    data = source.read(at, _PAGE.size + 255)
    if len(data) < _PAGE.size or not data.startswith(MARK):
        return None
    _, flags, granule, serial, number, segments = _PAGE.unpack_from(data)
    body_at = at + _PAGE.size + segments
    body = range(body_at, body_at + sum(data[_PAGE.size : _PAGE.size + segments]))
    return _Page(at, body, bool(flags & _BEGINS), bool(flags & _ENDS), granule, serial, number)
