"""What the commands that start a run print at its end."""

import json
import sys
from collections.abc import Callable
from typing import Any

import typer


def run_and_print(run: Callable[..., Any], as_json: bool, **arguments: Any) -> None:
    """Options that were not given are None, and keep the function's defaults."""
    from ttsray.run.prepare import TooManyRejected

    try:
        _print(run(**{name: value for name, value in arguments.items() if value is not None}), as_json)
    except TooManyRejected as error:
        _print(error.summary, as_json)
        raise
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(130) from None


def _print(summary: Any, as_json: bool) -> None:
    print(summary, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps({name: value for name, value in vars(summary).items() if not name.startswith("_")}))
