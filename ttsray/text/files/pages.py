"""The text of a web page or of an EPUB, as a plain book has it."""

import io
import posixpath
import re
import zipfile
import zlib
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import webencodings

from ttsray.text.files.cue import BadFormatError

_MAX_UNPACKED_MB = 32
_ENCRYPTION = "META-INF/encryption.xml"
_DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, LookupError, RuntimeError, ValueError)
_UNSEEN = ("script", "style", "title", "rt", "rp", "svg", "template", "noscript")
_BLOCK = re.compile(r"p|div|h[1-6r]|li|d[dt]|t[dhr]|blockquote|pre|section|article|aside|nav|header|footer|\w*caption")
_ASIDE = re.compile(r"note-?ref|fnanchor|page-?(break|num)|(line|verse)-?num", re.IGNORECASE)
"""In a class, a role or EPUB's type. Such a mark is often set right against a word, or inside one."""


class _HtmlText(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen: str | None = None
        self._aside: str | None = None
        try:
            # It is never closed: a tag that never ends is no text, and would be searched for its end again and again.
            self.feed(markup + "<p>")
        except AssertionError as error:
            raise BadFormatError(f"is not valid HTML ({error})") from None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        kinds = " ".join(value or "" for name, value in attrs if name in ("class", "role", "epub:type"))
        if tag in _UNSEEN and self._unseen in (None, "rt", "rp"):  # those two need no end tag
            self._unseen = tag
        elif _BLOCK.fullmatch(tag):
            self._end_paragraph()
        elif tag == "br":
            self.pieces.append("\n")
        elif not self._aside and (tag == "sup" or _ASIDE.search(kinds)):
            self._aside = tag
            self.pieces.append("[")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "br" or _BLOCK.fullmatch(tag):
            self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen or tag == "ruby":
            self._unseen = None
        elif _BLOCK.fullmatch(tag):
            self._end_paragraph()
        elif tag == self._aside:
            self._end_aside()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(re.sub(r"\s+", " ", data))

    def _end_paragraph(self) -> None:
        self._end_aside()
        self.pieces.append("\n\n")

    def _end_aside(self) -> None:
        if self._aside:
            self.pieces.append("]")
        self._aside = None


def read_page(markup: str) -> str:
    return "".join(_HtmlText(markup).pieces)


class _Archive:
    """A zip from outside. Nothing is written to disk, and the sizes that it states are not believed."""

    def __init__(self, data: bytes) -> None:
        self._zip, self._left = zipfile.ZipFile(io.BytesIO(data)), _MAX_UNPACKED_MB << 20

    def has(self, name: str) -> bool:
        return name in self._zip.namelist()

    def read(self, name: str) -> bytes:
        member = self._zip.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack all at once
            raise BadFormatError(f"packs {name} in a way that EPUB does not allow")
        with self._zip.open(member) as file:
            data = file.read(self._left + 1)
        self._left -= len(data)
        if self._left < 0:
            raise BadFormatError(f"unpacks to more than the limit of {_MAX_UNPACKED_MB} MB of text. Split it")
        return data


def read_epub(data: bytes) -> str:
    try:
        archive = _Archive(data)
        chapters = _chapters(archive)
        if _locked(archive).intersection(chapters):
            raise BadFormatError("is locked by its seller (DRM). Use a copy that is not")
        pages = (webencodings.decode(archive.read(name), "utf-8", errors="strict")[0] for name in chapters)
        return "\n\n".join(map(read_page, pages))
    except _DAMAGE as error:
        raise BadFormatError(f"is no whole EPUB ({error})") from None


def _chapters(archive: _Archive) -> list[str]:
    """In the order of reading."""
    package_name = _elements(_xml(archive, "META-INF/container.xml"), "rootfile")[0]["full-path"]
    package = _xml(archive, package_name)
    items = {item["id"]: item for item in _elements(package, "item")}
    spine = [items[reference["idref"]] for reference in _elements(package, "itemref")]
    pages = (unquote(item["href"]) for item in spine if "html" in item.get("media-type", "html"))
    return list(dict.fromkeys(posixpath.normpath(posixpath.join(posixpath.dirname(package_name), at)) for at in pages))


def _locked(archive: _Archive) -> set[str]:
    """Fonts are often among them, and do no harm."""
    if not archive.has(_ENCRYPTION):
        return set()
    return {unquote(each["URI"]) for each in _elements(_xml(archive, _ENCRYPTION), "CipherReference")}


def _xml(archive: _Archive, name: str) -> ElementTree.Element:
    data = archive.read(name)
    if b"<!ENTITY" in data.replace(b"\0", b""):  # they would unpack further
        raise BadFormatError(f"declares entities in {name}, which no EPUB needs")
    return ElementTree.fromstring(data)


def _elements(root: ElementTree.Element, name: str) -> list[dict[str, str]]:
    return [element.attrib for element in root.iterfind(f".//{{*}}{name}")]
