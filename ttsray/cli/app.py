"""The ``ttsray`` command."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from ttsray.cli.check import check
from ttsray.cli.demo import demo
from ttsray.cli.export import export
from ttsray.cli.prepare import prepare
from ttsray.cli.prune import prune
from ttsray.cli.recipes import recipes
from ttsray.cli.report import report
from ttsray.cli.review import review
from ttsray.cli.show import show
from ttsray.cli.train_tokenizer import train_tokenizer
from ttsray.cli.transcribe import transcribe
from ttsray.cli.update import update
from ttsray.cli.verify import verify
from ttsray.core.errors import TtsrayError

_OBJECTS_PER_COLLECTION = 10_000  # at Python's 700, looking for garbage takes a fifth of the time of the imports

app = typer.Typer(
    help="Turn a speech corpus into training data for text-to-speech and voice conversion.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS = {
    "Make a dataset": (demo, check, transcribe, prepare, update, recipes),
    "Inspect and correct it": (show, review, report, verify, prune),
    "Train": (export, train_tokenizer),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ttsray {version('ttsray')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Options that go before a command."""


def main(argv: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may lack a transcript's letters
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(argv, prog_name="ttsray")
    except (TtsrayError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    sys.exit(0)
