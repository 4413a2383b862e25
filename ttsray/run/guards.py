"""What stops an unwatched run before it changes the dataset."""

from ttsray.core.wording import printable
from ttsray.plan.inventory import Inventory
from ttsray.plan.places import Places
from ttsray.plan.plan import Plan
from ttsray.store.workspace import Workspace

SHRINK_LIMIT = 0.1


def lost_recordings(plan: Plan, workspace: Workspace, inventory: Inventory) -> int:
    if workspace.last and inventory.damaged:  # nobody knows which rows those held, so go by how many remain
        return max(plan.losses.lost, workspace.last.counts.recordings_kept - plan.tally.recordings_kept)
    return plan.losses.lost


def shrink_refusal(plan: Plan, workspace: Workspace, inventory: Inventory) -> str | None:
    if workspace.last is None:
        return None
    lost, earlier = lost_recordings(plan, workspace, inventory), plan.losses.gone_before
    rows = workspace.last.counts.recordings_kept
    if not lost or lost + earlier <= (rows + earlier) * SHRINK_LIMIT:
        return None
    before = f", after {earlier:,} whose audio went missing in earlier runs" if earlier else ""
    return (
        f"{lost:,} of the {rows:,} rows in {workspace.out} would be lost{before}, as when a disk is not mounted. "
        "The dataset is unchanged. If that is meant, add --allow-shrink."
    )


def elsewhere_refusal(plan: Plan, places: Places) -> str | None:
    clip = plan.losses.elsewhere
    if not clip:
        return None
    now = places.shifts[clip.source].now
    return printable(
        f"The audio of {clip.source} would now be taken from {now}, and is other audio there: {clip.id} was read from "
        f"{clip.stored_audio}. Is a disk not mounted? The dataset is unchanged. "
        f"If that is meant, add --audio-root {now}"
    )
