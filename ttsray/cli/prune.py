"""``ttsray prune``."""

from typing import Annotated

from ttsray.cli import options


def prune(
    out: options.Dataset,
    older_than: Annotated[
        float, options.option("--older-than", "DAYS", "Only for rows that were removed over this long ago.", min=0)
    ] = 0,
) -> None:
    """Free the space of removed rows and steps. A dataset keeps their values for 30 days, in case they return."""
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
