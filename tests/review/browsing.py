"""Working the review page in a browser."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def visit(page, server, tab="clips"):
    """With no tab, the page chooses."""
    page.goto(server.address + (f"#tab={tab}" if tab else ""))
    expect(page.locator(".current")).to_be_visible()


def press(page, *keys, says=None):
    """Anything with a space in it is typed."""
    for key in keys:
        (page.keyboard.type if " " in key else page.keyboard.press)(key)
    if says:
        expect(page.locator("#message")).to_contain_text(says)
