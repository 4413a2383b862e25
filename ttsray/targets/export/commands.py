"""The commands that an export prints. Whatever the user types or saves is indented, and nothing else is."""

import shlex
from collections.abc import Iterable, Mapping


def command(program: str, arguments: Iterable[str]) -> str:
    """With an argument on each line. They are quoted for the shell already."""
    return " \\\n    ".join([f"  {program}", *arguments])


def options(values: Mapping[str, object]) -> list[str]:
    return [f"--{name} {quoted(value)}" for name, value in values.items()]


def quoted(value: object) -> str:
    return shlex.quote(str(value))


def checkout(repository: str, *switches: str) -> str:
    """Clone one on GitHub, and enter it."""
    words = ["git clone", *switches, f"https://github.com/{repository}", "&& cd", repository.partition("/")[2]]
    return f"  {' '.join(words)}"
