"""Reference clips, from which a trainer learns to clone a voice."""

from collections.abc import Iterator

from ttsray.core.database import Database
from ttsray.core.wording import counted
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.rows import NO_SPEAKER, ExportClip, clips_with

_SECONDS = (1, 30)


def draw_references(database: Database, every: int = 1) -> str:
    """Give one clip in ``every`` another of its speaker, from its own side of the split. Returns what to print.

    Clips with no label may be of different people, so they get none. Nor is a copy of a clip its reference.
    """
    database.create(
        "sounds",
        """SELECT side, speaker, key, min(name) AS name FROM clips
        WHERE speaker != $nobody AND frames / rate BETWEEN $shortest AND $longest GROUP BY ALL""",
        nobody=NO_SPEAKER,
        shortest=_SECONDS[0],
        longest=_SECONDS[1],
    )
    # Each clip takes the next by key. A key is a hash, so the order is random, and a new clip changes one pair.
    database.create(
        "ring",
        """SELECT side, speaker, key, coalesce(lead(name) OVER voice, first(name) OVER voice) AS value
        FROM sounds WINDOW voice AS (PARTITION BY side, speaker ORDER BY key)
        QUALIFY value != name AND (row_number() OVER voice) % $every = 0""",
        every=every,
    )
    count = database.create("referenced", "SELECT id, side, value FROM clips JOIN ring USING (side, speaker, key)")
    if database.value("SELECT bool_or(side = 'train') FROM referenced"):
        return f"For {counted(count, 'clip')}, another of the same speaker is the reference."
    database.create("referenced", "FROM referenced WHERE false")  # a loader takes its columns from the training list
    return "No clip has a reference, which takes two training clips with the same speaker label."


def with_references(layout: ClipLayout, side: str) -> Iterator[tuple[ExportClip, str | None]]:
    """Each clip with its reference's path. Those with one come first: a loader takes its columns from the first."""
    for clip, name in clips_with(layout.database, "referenced", side, order="value IS NULL, name"):
        yield clip, layout.path(clip._replace(name=name)) if name else None
