"""The page as a user works it."""

import re
import shlex

import pytest
import soundfile

from tests.browser import PHONE, chromium, page  # noqa: F401
from tests.in_process import run_in_process
from tests.projects import Project
from tests.review.browsing import expect, press, visit
from tests.review.serving import MARKUP, saved, serving, write_clips
from tests.talks import Heard, Talks, sentences_in
from ttsray.cli.app import main

# ruff: noqa: F811


class ThreePeople(Heard):
    def speaker_of(self, sentence):
        return ["anna", "ben", "cleo"][sentence // 100]


def run(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))


def test_keep_one_person_let_a_clip_in_and_move_a_cut_and_the_export_holds_that(page, tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    talks = Talks(tmp_path, cut=True)
    talks.write("a/talk", (101, 102, 1, 2, 201, 202, 3, 4, 103, 104, 5, 6, 105, 106))
    talks.settings = ["text.unwritten=3", f"asr.kind={__name__}:ThreePeople"]
    talks.prepare()
    with serving(talks.out) as server:
        visit(page, server, tab=None)
        expect(page.locator("article .label")).to_have_text(["ben", "anna", "cleo"])
        page.locator("article", has_text="anna").get_by_text("Keep only this one").click()
        expect(page.locator(".dropped .label")).to_have_text(["ben", "cleo"])

        page.get_by_role("button", name="Rejected").click()
        expect(page.locator("article code")).to_have_text("text_mismatch")
        page.get_by_role("button", name="Let in").click()
        press(page, "Enter", says="Type what is said")
        press(page, "Three and four.", "Enter", says="Saved: letting in")

        page.get_by_role("button", name="Speakers").click()
        page.locator("article", has_text="anna").get_by_text("List the clips").click()
        page.locator("article", has_text="heard 5 6").get_by_text("Move cut").click()
        expect(page.locator("#neighbours")).to_contain_text("ben")
        start, end = (page.locator(f"#{name}").bounding_box() for name in ("start_s", "end_s"))
        page.mouse.move(end["x"] + 14, end["y"] + 50)
        page.mouse.down()
        page.mouse.move((start["x"] + end["x"]) / 2 + 14, end["y"] + 50)
        page.mouse.up()
        expect(page.locator("[data-end=end_s] output")).to_have_text("7.80 s")
        press(page, "ArrowUp", "ArrowLeft", "ArrowLeft", "Enter", says="Saved: the cut")
        expect(page.locator("#totals")).to_have_text("3 clips kept, 3.3 s")
        run(*shlex.split(page.inner_text("#command"))[1:])

    run("export", talks.out, "--layout", "ljspeech", "--to", tmp_path / "export", "--sample-rate", 8000)
    exported = {}
    for line in (tmp_path / "export/metadata.csv").read_text().splitlines():
        id, text, *_ = line.split("|")
        samples, rate = soundfile.read(tmp_path / f"export/wavs/{id}.wav")
        exported[text] = sentences_in(samples), round(len(samples) / rate, 2)
    assert exported == {"heard 1 2": ((1, 2), 1.3), "Three and four.": ((3, 4), 1.3), "heard 5": ((5,), 0.69)}


def test_speakers_are_played_named_merged_and_dropped_and_each_is_undone(page, tmp_path):
    out = write_clips(tmp_path, {0: {"duration_s": 3.0}, 1: {"duration_s": 2.0}}, count=6)
    with serving(out) as server:
        visit(page, server, tab=None)
        facts, labels = page.locator("article .facts"), page.locator("article:not(.dropped) .label")
        expect(facts).to_have_text(["4.0 s in 2 clips", "3.0 s in 2 clips", "2.0 s in 2 clips"])
        press(page, "Space")
        expect(page.locator(".current .played").last).to_have_attribute("style", re.compile("width"))

        press(page, "m", "Ann Lee", "Enter", says="anna is now Ann Lee (2 clips)")
        expect(labels).to_have_text(["Ann Lee", "ben", "cleo"])
        press(page, "j", "m", "ann lea", "Enter")
        expect(page.locator("#name-effect")).to_contain_text("“ann lea” is a new name, and nearly “Ann Lee”")
        page.get_by_text("Use Ann Lee").click()
        expect(facts).to_have_text(["7.0 s in 4 clips", "2.0 s in 2 clips"])
        press(page, "d", says="dropping cleo (2 clips)")
        expect(labels).to_have_text(["Ann Lee"])
        press(page, "u", "u", "u", says="Undone: anna is now")
        expect(labels).to_have_text(["anna", "ben", "cleo"])
    assert saved(out) == {}


def test_moving_a_cut_plays_both_sides_of_it(page, tmp_path):
    page.add_init_script("""
        window.heard = [];
        const start = AudioBufferSourceNode.prototype.start;
        AudioBufferSourceNode.prototype.start = function (at, from, seconds) {
            heard.push([from, from + seconds].map((time) => +time.toFixed(2)));
            start.call(this, at, from, seconds);
        };
    """)
    out = write_clips(tmp_path, count=14)
    with serving(out) as server:
        visit(page, server)
        press(page, "c")  # c07, whose sound with margins starts at 4 s
        expect(page.locator("#end_s")).to_be_focused()
        press(page, "Shift+ArrowRight", "o", "ArrowUp", "o", "Enter", says="Saved: the cut of c07")
        assert page.evaluate("heard") == [[3.5, 4.2], [4.2, 4.9], [4.2, 5.7], [2.3, 3], [3, 3.7], [1.5, 3]]
        assert saved(out) == {"c07": {"end_s": "'8.2"}}
        expect(page.locator(".current .facts")).to_have_text("1.2 s")
        press(page, "c")
        page.get_by_text("Back to the first cut").click()
        expect(page.locator(".current .facts")).to_have_text("1.0 s")
    assert saved(out) == {}


def test_correct_drop_and_merge_and_the_update_encodes_nothing(page, tmp_path, monkeypatch, capsys):
    run_in_process(monkeypatch)
    project = Project(tmp_path, clips=3, on_device=False)
    others = [project.add(speaker="anne") for _ in range(2)]
    project.prepare()
    with serving(project.out) as server:
        visit(page, server)
        press(page, "e", "Control+a", "the right words.", "Enter", "j", "d", says="dropping clip4001")
        press(page, "j", "j", "m", "anna ", "Enter", says="anne is now anna (2 clips)")
        project.log()
        run(*shlex.split(page.inner_text("#command"))[1:], "--json")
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

        press(page, "t", "ArrowDown", "s", "Dr. Who", "Enter", says="the speaker of c07")
        press(page, "j", "d", "u", says="Undone: dropping c33")
        press(page, "e", " never meant", "Escape", *"j" * 28)
        expect(page.locator("#position")).to_have_text("31 of 70")
        press(page, "d", "k")
        expect(page.locator("#position")).to_have_text("30 of 70")
        press(page, "d", says="dropping c27")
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
