"""Which dataset a folder was exported from. An export of another would delete all that is there."""

import json
from pathlib import Path

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.store.dataset import StoredDataset

ORIGIN_NAME = ".ttsray_dataset"


def read_origin(folder: Path) -> dict[str, str] | None:
    try:
        fields = json.loads((folder / ORIGIN_NAME).read_bytes())
        return {name: str(fields[name]) for name in ("location", "content")}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def check_origin(folder: Path, dataset: StoredDataset) -> None:
    """A dataset is the same if it lies where it did, or was moved or copied with its rows unchanged."""
    earlier, now = read_origin(folder), _origin(dataset)
    if earlier and earlier["location"] != now["location"] and earlier["content"] != now["content"]:
        raise UsageError(
            f"{folder} holds an export of another dataset, {earlier['location']}. Choose another --to. "
            f"To replace that export, or if the dataset has only moved, delete {folder / ORIGIN_NAME} first."
        )


def write_origin(folder: Path, dataset: StoredDataset) -> None:
    if read_origin(folder) != _origin(dataset):
        storage.write_bytes(str(folder / ORIGIN_NAME), json.dumps(_origin(dataset)).encode())


def _origin(dataset: StoredDataset) -> dict[str, str]:
    return {"location": storage.real_location(dataset.location), "content": dataset.content_key}
