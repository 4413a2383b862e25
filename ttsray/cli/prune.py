"""``ttsray prune``."""

from typing import Annotated

import typer

from ttsray.cli import options


def prune(
    out: options.Dataset,
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Keep what left more recently.")] = 0,
) -> None:
    """Delete the values of rows and columns that left a dataset. If they come back, they are computed again."""
    from ttsray.core.wording import format_size
    from ttsray.store import attic
    from ttsray.store.dataset import open_dataset
    from ttsray.store.workspace import Workspace

    location = open_dataset(out).location
    with Workspace.locked(location) as workspace:
        kept = attic.contents(location)
        pruned = attic.older_than(kept, older_than)
        workspace.delete([file.name for file in pruned])
    freed = sum(file.bytes for file in pruned)
    left = sum(file.bytes for file, _ in kept) - freed
    print(f"Freed {format_size(freed)} in {location}." + (f" {format_size(left)} is newer, and stays." if left else ""))
