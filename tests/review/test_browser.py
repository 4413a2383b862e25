import re
import shlex

import pytest

from tests.browser import PHONE, chromium, page  # noqa: F401
from tests.in_process import run_in_process
from tests.projects import Project
from tests.review.serving import MARKUP, saved, serving, write_clips
from ttsray.cli.app import main

# ruff: noqa: F811

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def visit(tab, server):
    tab.goto(server.address)
    expect(tab.locator(".current")).to_be_visible()


def press(tab, *keys, says=None):
    """Anything with a space in it is typed."""
    for key in keys:
        (tab.keyboard.type if " " in key else tab.keyboard.press)(key)
    if says:
        expect(tab.locator("#message")).to_contain_text(says)


def test_correct_drop_and_merge_and_the_update_encodes_nothing(page, tmp_path, monkeypatch, capsys):
    run_in_process(monkeypatch)
    project = Project(tmp_path, clips=3, on_device=False)
    others = [project.add(speaker="anne") for _ in range(2)]
    project.prepare()
    with serving(project.out) as server:
        visit(page, server)
        press(page, "e", "Control+a", "the right words.", "Enter", "j", "d", says="dropping clip4001")
        press(page, "j", "j", "m", "anna ", "Enter", says="2 clips of anne to anna")
        project.log()
        with pytest.raises(SystemExit, match="0"):
            main([*shlex.split(page.inner_text("#command"))[1:], "--json"])
        assert '"rows_encoded": 0' in capsys.readouterr().out and project.work() == {}
        page.get_by_text("List it anew").click(timeout=30_000)
        expect(page.locator("#updated")).to_be_hidden()
        expect(page.locator(".dropped .text")).to_have_text("text 4001.")
    project.rows["clip4000"]["text"] = "the right words."
    for id in others:
        project.rows[id]["speaker"] = "anna"
    project.check(rejected={"clip4001": "dropped"})


def test_by_keyboard_alone(page, tmp_path):
    out = write_clips(tmp_path)
    with serving(out) as server:
        visit(page, server)
        expect(page.locator(".current mark")).to_have_text(["mat", "roof"])
        press(page, "Space")
        expect(page.locator(".current .played")).to_have_attribute("style", re.compile(r"width: [1-9]"))
        inked = "canvas => canvas.getContext('2d').getImageData(0, 4, canvas.width, 1).data.some(Boolean)"
        assert page.locator(".current canvas").evaluate(inked)

        press(page, "t", "ArrowDown", "s", "Dr. Who", "Enter", "j", "d", "u", says="Undone: dropping c33")
        press(page, "e", " never meant", "Escape", *"j" * 28)
        expect(page.locator("#position")).to_have_text("31 of 70")
        press(page, "d", "k", "d", says="dropping c27")
        edits = {"c41": {"text": "The cat sat on the roof."}, "c07": {"speaker": "Dr. Who"}}
        assert saved(out) == edits | {id: {"drop": "yes"} for id in ("c27", "c28")}

        page.reload()
        expect(page.locator(".current.dropped .id")).to_have_text("c27")
        press(page, "u", "u", says="Undone: dropping c28")
        press(page, "/", "the roof", "Enter")
        expect(page.locator("article .id")).to_have_text(["c41"])
        assert saved(out) == edits


def test_a_second_tab_loses_nothing_and_a_stopped_server_is_noticed(page, tmp_path):
    out, second = write_clips(tmp_path, count=5), page.context.new_page()
    with serving(out) as server:
        for tab in (page, second):
            visit(tab, server)
        press(second, "e", "Control+a", "From the second.")
        press(page, "e", "Control+a", "From the first.", "Enter", "j", "d", says="dropping c01")
        press(second, "Enter", says="Not saved. The text was set to “From the first.” elsewhere")
        assert saved(out)["c00"] == {"text": "From the first."}
        press(second, "Enter", says="Saved")
        assert saved(out) == {"c00": {"text": "From the second."}, "c01": {"drop": "yes"}}
        expect(second.locator(".dropped .id")).to_have_text("c01")
    press(page, "e", "Control+a", "Too late.", "Enter", says="Not saved")
    expect(page.locator(".current textarea")).to_have_value("Too late.")
    expect(page.locator("#notes")).to_contain_text("The server has stopped")


def test_text_stays_text_and_fits_a_phone(page, tmp_path):
    awkward = {"id": f"../#?&{MARKUP}", "text": MARKUP, "asr_text": f"<i>{'w' * 300}", "speaker": MARKUP}
    out, asked = write_clips(tmp_path, {0: awkward}, count=8), []
    page.set_viewport_size(PHONE)
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    with serving(out) as server:
        visit(page, server)
        expect(page.locator(".current li")).to_have_text(f"wrong_transcript{MARKUP}")
        with page.expect_response(lambda response: "audio?" in response.url and "img" in response.url) as audio:
            page.reload()
            page.locator("article .text").nth(1).click()
        assert audio.value.ok
        expect(page.locator(".current textarea")).to_have_value(MARKUP)
        press(page, "Control+a", f"=1+1, {MARKUP}", "Enter", says="Saved")
        expect(page.locator(".current .text")).to_have_text(f"=1+1, {MARKUP}")
        expect(page.locator(".current .speaker")).to_have_text(MARKUP)
        assert page.locator("img, b, i").count() == 0 and page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert all(url.startswith(f"http://127.0.0.1:{server.port}/") for url in asked)
    assert saved(out) == {awkward["id"]: {"text": f"'=1+1, {MARKUP}"}}
