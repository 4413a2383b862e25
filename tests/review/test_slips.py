"""Slow servers, stale tabs, stray clicks and other keyboards lose no edit and make none."""

import pytest

from tests.browser import PHONE, chromium, page  # noqa: F401
from tests.review.browsing import expect, press, visit
from tests.review.serving import saved, serving, write_clips

# ruff: noqa: F811


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    out = write_clips(tmp_path_factory.mktemp("slips"), count=7)
    with serving(out) as server:
        yield out, server


@pytest.fixture
def out(served):
    (served[0] / "corrections.csv").write_text("id,text,speaker,drop\n")
    return served[0]


@pytest.fixture
def server(served, out, page):
    visit(page, served[1])
    return served[1]


def hold_edits(page):
    """Returns the requests, which go no further until they are told to."""
    held = []
    page.route("**/api/edit?*", lambda route: held.append(route))
    return held


def test_edits_that_wait_are_not_called_saved_and_outlast_the_tab(page, server, out):
    press(page, "d", says="Saved")
    hold_edits(page)
    press(page, "j", "e", "Control+a", "It waits.", "Enter", "j", "d")
    expect(page.locator("#message")).to_have_text(
        "The server is not answering: 2 edits not saved yet. Keep this tab open."
    )
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    with page.expect_event("close"):
        asked.value.accept()
    assert saved(out) == {"c00": {"drop": "yes"}}

    again = page.context.new_page()
    visit(again, server)
    assert saved(out) == {"c00": {"drop": "yes"}, "c01": {"text": "It waits."}, "c02": {"drop": "yes"}}


def test_escape_takes_back_no_edit_that_was_confirmed(page, server, out):
    held = hold_edits(page)
    with page.expect_request("**/api/edit?*"):
        press(page, "e", "Control+a", "It is confirmed.", "Enter", "e")
    expect(page.locator(".current textarea")).to_have_value("It is confirmed.")
    press(page, " It is not.", "Escape", says="1 edit")
    held[0].continue_()
    press(page, says="Saved: the text")
    assert saved(out) == {"c00": {"text": "It is confirmed."}}


def test_a_key_acts_on_the_card_with_the_focus_and_on_none_off_the_screen(page, server, out):
    page.locator("article").last.get_by_role("button", name="Play").focus()
    press(page, "d", says="dropping c06")
    press(page, "k")
    page.evaluate("scrollTo(0, 0)")
    press(page, "d", says="off the screen")
    expect(page.locator(".current")).to_be_in_viewport()
    assert saved(out) == {"c06": {"drop": "yes"}}


def test_dropping_twice_or_in_a_stale_tab_keeps_no_clip(page, server, out):
    page.get_by_role("button", name="Drop").first.dblclick()
    press(page, says="Saved: dropping c00")
    page.route("**/api/status?*", lambda route: route.abort())
    server.ask("/api/drop", {"id": "c01", "value": "yes", "was": None})
    page.get_by_role("button", name="Drop").nth(1).click()
    press(page, says="Saved: dropping c01")
    press(page, "d", says="dropped already")
    assert saved(out) == {"c00": {"drop": "yes"}, "c01": {"drop": "yes"}}
    press(page, "i", says="Saved: keeping c01")
    assert saved(out) == {"c00": {"drop": "yes"}}


def test_an_emptied_text_is_not_called_saved_and_no_line_break_gets_in(page, server, out):
    press(page, "e", "Control+a", "Delete", "Enter", says="Not saved. A clip cannot do without its text")
    press(page, "One line.", "Shift+Enter", says="Saved: the text")
    assert saved(out) == {"c00": {"text": "One line."}}


def test_a_refused_edit_stays_named_after_the_next_is_saved(page, server, out):
    held = hold_edits(page)
    with page.expect_request("**/api/edit?*"):
        press(page, "e", "Control+a", "Not this time.", "Enter", "j", "d", "e", says="2 edits")
    held[0].abort()
    press(page, says="Saved: dropping c01")
    expect(page.locator("#failed")).to_contain_text("You typed: Not this time.")


def test_keys_work_under_a_cyrillic_layout(page, server, out):
    for key, code in [("о", "KeyJ"), ("в", "KeyD")]:
        page.locator("body").dispatch_event("keydown", {"key": key, "code": code})
    press(page, says="Saved: dropping c01")


def test_a_phone_can_save_and_cancel(chromium, served, out):
    with chromium.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        phone = context.new_page()
        visit(phone, served[1])
        for number, button in enumerate(["Cancel", "Save"]):
            phone.locator(".text").nth(number).tap()
            press(phone, "Control+a", "On a phone.")
            phone.get_by_role("button", name=button).tap()
        press(phone, says="Saved")
    assert saved(out) == {"c01": {"text": "On a phone."}}
