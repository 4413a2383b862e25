"""The page in a browser, on a laptop and on a phone."""

import pytest

from tests.browser import LAPTOP, PHONE, chromium, page  # noqa: F401
from tests.report.corpus import store, with_heard
from tests.report.test_timelines import spans_dataset
from ttsray.report import write_report

# The narrowest box that holds a sentence, and the elements that reach past the window.
NARROWEST = """() => Math.min(...[...document.querySelectorAll('p, td, pre')]
    .filter(e => e.textContent.trim().length > 60).map(e => e.getBoundingClientRect().width))"""
OUTSIDE = """() => [...document.querySelectorAll('body *')]
    .filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture
def pages(tmp_path, demo):
    long = "/a/path/with/no/space" * 8
    rows = [*demo.values(), demo["lj_8"] | {"id": long}]
    rows = with_heard(rows, {row["id"]: row["text"] for row in rows} | {"lj_3": "Quite other words."})
    rejected = [{"id": long, "source": long, "line": 7, "reason": "audio_missing", "detail": f"no file at {long}"}]
    recipe = {"name": "test", "a_section_with_a_long_name": {"model": long}}
    rows = [row | {"speaker": f"meetings_of_the_board_{row['speaker']}"} for row in rows]
    spans = [("a", 10.0, 1.0, 3.0, None), ("a", 10.0, 4.0, 5.5, "low_confidence")]
    write_report(store(tmp_path / "clips", rows, rejected=rejected, recipe=recipe))
    write_report(spans_dataset(tmp_path / "spans", spans))
    return [(tmp_path / name / "report.html").as_uri() for name in ("spans", "clips")]


def test_the_page_fits_and_its_links_and_players_work(page, pages):  # noqa: F811
    for address in pages:
        page.goto(address)
        for size in (LAPTOP, PHONE):
            page.set_viewport_size(size)
            assert page.evaluate(OUTSIDE) == [] and page.evaluate(NARROWEST) > 250
            assert page.eval_on_selector_all(".speaker bdi", "all => all.every(e => e.scrollWidth <= e.clientWidth)")
        links = """links => links.map(a => [
            getComputedStyle(a).textDecorationLine, getComputedStyle(a).color != getComputedStyle(document.body).color,
            !!document.querySelector(a.hash)])"""
        assert {tuple(link) for link in page.eval_on_selector_all("a", links)} == {("underline", True, True)}
    page.get_by_role("link", name="Duplicate audio").click()
    assert page.locator("#duplicate_audio audio").count() == 2
    page.wait_for_function("[...document.querySelectorAll('audio')].every(audio => audio.duration > 1)")
