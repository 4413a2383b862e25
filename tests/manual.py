"""The fenced blocks of the README and the manual, carried out as a reader would. A fence's first line says how:

    LANGUAGE NAME   a file to save under that name
    python          a program to run
    sh, console     commands to run, but for those in NOT_RUN. In a console block they start with "$ "
    output          what the block before it prints
    anything else   an illustration

Two liberties are taken: ``--models MODELS``, for recipes whose released weights cannot be downloaded everywhere, and
the smallest Whisper.
"""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from ttsray.cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))

NOT_RUN = {
    r"^(make|pip|python3 -m venv) ": "sets up the environment that the tests run in",
    r"^(ray|aws) |s3://|--address|--device cuda": "needs a cluster, a bucket or a GPU",
    r"^ttsray review": "serves a page until it is stopped",
    r"^python (-m )?benchmarks": "takes minutes",
    r"^python jobs/train_example": "test_train_example.py runs these lines, on data whose loss it can predict",
}
_NEEDS_STAND_INS = re.compile(r"^ttsray (prepare|check|export) .*--(recipe|layout) (chatterbox|rvc|applio)")
_FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    name: str
    text: str
    line: int


def blocks(page):
    text = (ROOT / page).read_text("utf-8")
    return [Block(*fence.groups(), text.count("\n", 0, fence.start()) + 1) for fence in _FENCE.finditer(text)]


def commands(block):
    """Those that can run here, each as its words."""
    lines = block.text.replace("\\\n", "").splitlines() if block.language in ("sh", "console") else []
    if block.language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    found = (shlex.split(line, comments=True) for line in lines)
    return [words for words in found if words and not any(re.search(rule, " ".join(words)) for rule in NOT_RUN)]


def follow(page, folder):
    """Files for the package itself are left to `test_a_reader_and_an_export`."""
    printed = ""
    with _working_in(folder):
        for block in blocks(page):
            try:
                if block.language == "output":
                    assert printed == block.text, f"It printed:\n{printed}"
                elif not block.name:
                    printed = _run(block, page)
                elif not block.name.startswith("ttsray/"):
                    Path(block.name).write_text(block.text, "utf-8")
            except BaseException as error:
                error.add_note(f"In the block at {page}:{block.line}")
                raise


@contextlib.contextmanager
def _working_in(folder):
    """What a page imports from its folder must not stand in for a later test's file of that name."""
    try:
        with contextlib.chdir(folder), mock.patch.object(sys, "path", [str(folder), *sys.path]):
            yield
    finally:
        for file in folder.glob("*.py"):
            sys.modules.pop(file.stem, None)


def _run(block, page):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if block.language == "python":
            exec(compile("\n" * block.line + block.text, ROOT / page, "exec"), {"__name__": "__main__"})
        for words in commands(block):
            smallest_whisper = ["--set", "asr.model=tiny"] if "--check-transcripts" in words else []
            run_command([*words, *smallest_whisper])
    return printed.getvalue()


def run_command(words):
    """In this process, on the shared Ray if the test has one."""
    if _NEEDS_STAND_INS.search(" ".join(words)) and "--models" not in words:
        words = [*words, "--models", "MODELS"]
    if words[:2] == ["ttsray", "transcribe"] and "--model" not in words:
        words = [*words, "--model", "openai/whisper-tiny"]
    try:
        match words:
            case [*command, ">", name]:
                with open(name, "w") as file, contextlib.redirect_stdout(file):
                    run_command(command)
            case ["ttsray", *arguments]:
                main(arguments)
            case _:
                raise AssertionError(f"No way to run {shlex.join(words)}. Add one, or a reason to NOT_RUN.")
    except SystemExit as stop:
        assert not stop.code, f"{shlex.join(words)} exited with {stop.code}"
