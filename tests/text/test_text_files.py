"""E-books and web pages, and files of any format that cannot be read."""

import io
import random
import zipfile

import pytest

from tests.matching import matched
from tests.steps.matching.test_subtitles import FILES
from ttsray.core.errors import Rejection
from ttsray.text.files import read_text_file

FIRST = """<?xml version="1.0"?><html><head><title/><style>p { margin: 0 }</style></head><body>
<h1>The Ferry</h1><p><span class="drop">O</span>n the 1<sup>st</sup> of
May<a epub:type="noteref" href="#n">a</a>, the <em>old</em> fer<span class="pagenum">12</span>ry left.</p></body></html>
"""
SECOND = "<title>Two</title><script>a < b</script><p>Its rope&nbsp;groaned &amp; held<br/>all night.<p>Nobody came."
HEARD = "on the first of May the old ferry left its rope groaned and held all night"
WRITTEN = "On the 1st of May, the old ferry left. Its rope groaned & held all night."
CONTAINER = '<container xmlns="urn:c"><rootfiles><rootfile full-path="OPS/book.opf"/></rootfiles></container>'
PACKAGE = """<package xmlns="urn:p"><manifest>
<item id="two" href="text/a%20b.xhtml" media-type="application/xhtml+xml"/>
<item id="one" href="../z.xhtml" media-type="application/xhtml+xml"/>
<item id="cover" href="cover.jpg" media-type="image/jpeg"/>
</manifest><spine><itemref idref="cover"/><itemref idref="one"/><itemref idref="two"/></spine></package>"""


def epub(changes=(), compression=zipfile.ZIP_DEFLATED):
    files = {"META-INF/container.xml": CONTAINER, "OPS/book.opf": PACKAGE}
    files |= {"OPS/text/a b.xhtml": SECOND, "z.xhtml": FIRST} | dict(changes)
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def locking(name):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{name}"/></encryption>'}


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.html", FIRST + SECOND), ("a.epub", epub()), ("a.EPUB", epub(locking("font.otf")))],
    ids=["page", "book", "locked font"],
)
def test_a_book_is_read_in_its_order_without_its_markup(tmp_path, name, content):
    assert matched(tmp_path / name, content, HEARD) == [WRITTEN]
    text = read_text_file(str(tmp_path / name), "utf-8").content
    assert text.split()[:3] == ["The", "Ferry", "On"] and "left. Its" in " ".join(text.split())


def test_a_podcasts_page_marks_its_turns(tmp_path):
    page = (
        "<cite>Ann:</cite>\n<time>0:00</time>\n<p>It held.</p>\n<cite>Ben:</cite>\n<time>0:09</time><p>So it did.</p>"
    )
    assert matched(tmp_path / "a.html", page, "so it did", "it held so it did") == ["So it did.", "two_voices"]


BAD = {
    "bomb.epub": (lambda: epub({"z.xhtml": " " * (33 << 20)}), "unpacks to more than the limit of 32 MB"),
    "long.epub": (lambda: epub({"z.xhtml": "a" * (9 << 20)}), "limit of 8 MB of text"),
    "bzip2.epub": (lambda: epub(compression=zipfile.ZIP_BZIP2), "does not allow"),
    "entities.epub": (lambda: epub({"OPS/book.opf": f'<!DOCTYPE a [<!ENTITY b "c">]>{PACKAGE}'}), "entities"),
    "locked.epub": (lambda: epub(locking("z.xhtml")), "DRM"),
    "cut.epub": (lambda: epub()[:-40], "no whole EPUB"),
    "lacking.epub": (lambda: epub({"OPS/book.opf": PACKAGE.replace("z.x", "y.x")}), "y.xhtml"),
    "cut.TextGrid": (lambda: FILES["short.TextGrid"][:150].encode(), "no whole TextGrid"),
    "prose.ass": (WRITTEN.encode, "holds no ass subtitles"),
    "braces.ass": (lambda: (FILES["styled.ass"] + "{" * 99_999).encode(), "that no } closes"),
    "ticks.ttml": (lambda: FILES["spans.ttml"].replace("2.6s", "26t").encode(), "Save it as .srt"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content())
    with pytest.raises(Rejection, match=f"text_unreadable.*{name}.*{cause}"):
        read_text_file(str(tmp_path / name), "utf-8")


def test_a_damaged_file_is_read_or_refused(tmp_path):
    rng, outcomes = random.Random(0), set()
    for name, content in {**FILES, "a.epub": epub(), "a.html": FIRST}.items():
        for _ in range(20):
            data = bytearray(content if isinstance(content, bytes) else content.encode())
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 9])] = rng.choice([b"", b"9", b'"', b"<![", b"\n"])
            (tmp_path / name).write_bytes(data)
            try:
                outcomes.add(type(read_text_file(str(tmp_path / name), "utf-8").content))
            except Rejection as rejection:
                outcomes.add(rejection.reason)
    assert outcomes == {str, list, "text_unreadable"}
