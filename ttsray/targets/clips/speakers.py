"""The speakers' numbers. A model learns a voice for each, so in one folder a number never passes to another label."""

import json
from collections.abc import Iterable
from pathlib import Path

from ttsray.core.errors import UsageError

SPEAKERS_NAME = "speakers.json"


def read_numbers(folder: Path) -> dict[str, int]:
    """Those of the folder's last export, if it wrote any."""
    path = folder / SPEAKERS_NAME
    if not path.is_file():
        return {}
    try:
        numbers = json.loads(path.read_bytes())
    except ValueError:
        numbers = None
    is_sound = isinstance(numbers, dict) and all(type(number) is int and number >= 0 for number in numbers.values())
    if not is_sound or len(set(numbers.values())) < len(numbers):
        raise UsageError(
            f"{path} does not give each speaker a number of its own. Mend it, or delete it to number anew."
        )
    return dict(numbers)


def with_new_labels(numbers: dict[str, int], labels: Iterable[str]) -> dict[str, int]:
    """A speaker with no clip keeps the number. New ones follow in the order given."""
    new = (label for label in labels if label not in numbers)
    return numbers | {label: number for number, label in enumerate(new, max(numbers.values(), default=-1) + 1)}
