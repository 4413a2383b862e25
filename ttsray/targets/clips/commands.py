"""A command of a printed recipe, ready to paste into a shell."""

import shlex
from collections.abc import Mapping


def command(program: str, options: Mapping[str, object]) -> str:
    """With each option on a line of its own."""
    lines = [f"    {name} {shlex.quote(str(value))}" for name, value in options.items()]
    return " \\\n".join([f"  {program}", *lines])
