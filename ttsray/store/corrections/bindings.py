"""What a dataset remembers of each correction: the sound that it was made for, and the clips that it reached."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import pyarrow as pa

from ttsray.store.corrections.file import Edit
from ttsray.store.dataset import DatasetInfo, damage_in
from ttsray.store.files import parquet_bytes, read_table

BINDINGS_NAME = "bindings.parquet"


class TimeSpan(NamedTuple):
    """In seconds from the start of the file."""

    start_s: float
    duration_s: float
    channel: int | None = None

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s


class Target(NamedTuple):
    """The sound that a correction was made for. A recording is a row of the sources, whether or not it is cut."""

    named: str
    """The recording's id when the correction was made."""
    recording: str
    """Its id when it was last found. The fields that follow are of that time too."""
    audio: str | None = None
    audio_member: str | None = None
    source: str | None = None
    stamp: str | None = None
    """While the recording or one of its clips has this stamp, the audio is not opened."""
    length_s: float | None = None
    last_end_s: float | None = None
    """Where the recording's last clip ended. It stands in for a length that was not published."""
    cut: TimeSpan | None = None
    """The clip, or None for the whole recording."""
    cut_name: str | None = None
    """What follows the recording's id in the clip's."""
    reason: str | None = None
    """Why a rule had rejected the clip when the correction was made."""
    was_kept: bool = False
    """Whether it had passed all rules by then."""
    probe: TimeSpan | None = None
    """The part of a cut recording that ``audio_hash`` and ``sketch`` describe."""
    audio_hash: str | None = None
    sketch: bytes | None = None
    """None until a run has decoded the probe."""


State = Literal["applied", "replaced", "absent", "unread", "implied"]
"""An implied merge is in no file. Its ``clips`` are the lines that it came from."""


class Binding(NamedTuple):
    edit: Edit
    target: Target | None
    """None for a merge, and for an id that no row with audio has had yet."""
    state: State
    replaced_by: str | None = None
    """The stamp of the recording that took the target's place."""
    clips: tuple[str, ...] = ()
    originals: tuple[str | None, ...] = ()
    """What the source gave each of those clips, for a correction of a label."""

    def is_implied_by(self, speakers: Mapping[str, str | None]) -> bool:
        """Takes the speaker on each line of the files."""
        return self.state == "implied" and any(speakers.get(id) == self.edit.value for id in self.clips)


_SPAN = pa.struct({"start_s": pa.float64(), "duration_s": pa.float64(), "channel": pa.int32()})
_TARGET_TYPES = {
    "last_end_s": pa.float64(),
    "length_s": pa.float64(),
    "was_kept": pa.bool_(),
    "cut": _SPAN,
    "probe": _SPAN,
    "sketch": pa.binary(),
}
_SCHEMA = pa.schema(
    {
        "edit": pa.struct(dict.fromkeys(Edit._fields, pa.string())),
        "target": pa.struct(dict.fromkeys(Target._fields, pa.string()) | _TARGET_TYPES),
        "state": pa.string(),
        "replaced_by": pa.string(),
        "clips": pa.list_(pa.string()),
        "originals": pa.list_(pa.string()),
    }
)


def bindings_bytes(bindings: Iterable[Binding]) -> bytes:
    return parquet_bytes(pa.Table.from_struct_array(pa.array(list(bindings), pa.struct(_SCHEMA))))


def read_bindings(out: str, info: DatasetInfo | None) -> list[Binding]:
    """A damaged file holds none, so its corrections are bound to the published rows again."""
    if not info or not info.bindings or damage_in(out, info.bindings):
        return []
    bindings = []
    for row in read_table(f"{out}/{info.bindings.name}").to_pylist():
        if target := row["target"]:
            spans = {name: TimeSpan(**target[name]) for name in ("cut", "probe") if target[name]}
            target = Target(**target | spans)
        reached = tuple(row["clips"]), tuple(row["originals"])
        bindings.append(Binding(Edit(**row["edit"]), target, row["state"], row["replaced_by"], *reached))
    return bindings
