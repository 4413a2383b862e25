"""A trainer's part of an export of clips: its files, its limits and its settings."""

import csv
import functools
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, ClassVar

from ttsray.core.errors import UsageError
from ttsray.targets.clips.request import Request
from ttsray.targets.clips.rows import Clip

Content = Iterable[str] | Callable[[BinaryIO], None]
"""A file's text, piece by piece, or a function that writes it."""

_BREAKS = re.compile("[\0\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")


class ClipLayout:
    """The export calls ``prepare`` and ``unfit``, sets ``clips``, cuts them, then asks for the rest."""

    trainer: ClassVar[str]
    rate: ClassVar[int | None]
    """Unless the user gives one. None keeps each clip's own."""

    has_sides: ClassVar[bool] = False
    """Whether the trainer takes a list for training and another for validation."""

    seconds: ClassVar[tuple[float, float] | None] = None
    """The lengths that the trainer keeps."""

    writes_audio: ClassVar[bool] = True
    needs_text: ClassVar[bool] = True
    needs_language: ClassVar[bool] = False

    has_lines: ClassVar[bool] = True
    """Whether a line break or a tab in a text would damage the list."""

    splits_at_bars: ClassVar[bool] = False
    """Whether the loader cuts a line at every ``|``, and knows no quoting."""

    not_in_path: ClassVar[str | None] = None
    """A pattern that the folder's path must not hold, where lists have absolute paths."""

    def __init__(self, request: Request) -> None:
        """The place to refuse a request."""
        self.request, self.to = request, request.to
        self.clips: list[Clip] = []
        """Those that go into the lists, in order of name."""
        if self.not_in_path and (found := re.search(self.not_in_path, str(self.to))):
            raise UsageError(f"{self.trainer} cannot read from a path with {found[0]!r} in it. Choose another --to.")
        if not self.writes_audio and request.shapes_audio:
            raise UsageError(f"{self.trainer} takes no audio. Leave out --sample-rate, --loudness and --trim.")

    def prepare(self, clips: list[Clip]) -> None:
        """Work out what ``unfit`` needs to know."""

    def unfit(self, clip: Clip) -> str | None:
        """Why the clip would damage the list, if it would. It is then left out."""
        if self.needs_text and not clip.text:
            return "there is no transcript"
        if self.splits_at_bars and "|" in clip.text:
            return "the text holds |, at which the list is cut"
        return None

    def doubts(self, clip: Clip) -> Iterator[str]:
        """Why the trainer would drop or misread a clip that stays. Equal reasons are counted together."""
        if self.seconds and clip.duration_s < self.seconds[0]:
            yield f"{self.trainer} drops clips shorter than {self.seconds[0]:g} s"
        if self.seconds and clip.duration_s > self.seconds[1]:
            yield f"{self.trainer} drops clips longer than {self.seconds[1]:g} s"
        if self.has_lines and _BREAKS.search(clip.text):
            yield "a line break or a tab in the text is written as a space"

    def file(self, clip: Clip) -> str:
        return f"wavs/{clip.name}.wav"

    def caches(self, file: str) -> list[str]:
        """What the trainer derives from an exported file, and would go on trusting after that has changed."""
        return []

    def lists(self) -> dict[str, Content]:
        """By file name. It is also called for the names alone, before the clips are cut, so be lazy."""
        raise NotImplementedError

    def settings(self) -> list[str]:
        """The closing lines, which point the trainer at the export."""
        raise NotImplementedError

    def path(self, clip: Clip) -> str:
        return f"{self.to}/{self.file(clip)}"

    @functools.cached_property
    def sides(self) -> dict[str, list[Clip]]:
        """``train`` and ``valid``, and ``test`` if the source has such rows."""
        sides: dict[str, list[Clip]] = {"train": [], "valid": []}
        for clip in self.clips:
            sides.setdefault(clip.side, []).append(clip)
        return sides

    @functools.cached_property
    def speakers(self) -> dict[str, int]:
        """Each label's number."""
        return {label: number for number, label in enumerate(sorted({clip.speaker for clip in self.clips}))}

    @functools.cached_property
    def language(self) -> str:
        """That of most clips."""
        return Counter(clip.spoken for clip in self.clips).most_common(1)[0][0]

    def speaker_list(self) -> dict[str, Content]:
        return {"speakers.json": [json.dumps(self.speakers, indent=2), "\n"]}

    def stored(self, clips: Iterable[Clip], columns: Sequence[str]) -> Iterator[tuple[Clip, dict[str, Any]]]:
        """Each of these clips with further columns of its row, in stored order and a part of a shard at a time."""
        dataset, by_id = self.request.dataset, {clip.id: clip for clip in clips}
        for shard in dataset.info.shards if by_id else ():
            for table in dataset.read_in_parts(shard, ["id", *columns]):
                wanted = table.filter([id in by_id for id in table["id"].to_pylist()])
                rows = (row for batch in wanted.to_batches(256) for row in batch.to_pylist())
                yield from ((by_id[row["id"]], row) for row in rows)


def one_line(text: str) -> str:
    return _BREAKS.sub(" ", text).strip()


def split_line(*fields: object) -> str:
    """For loaders that cut at ``|``. A text with one is unfit, so only a label is ever escaped."""
    return "|".join(one_line(str(field)).replace("|", "%7C") for field in fields) + "\n"


def csv_line(*fields: str) -> str:
    """For loaders that use Python's ``csv``."""
    line = io.StringIO()
    csv.writer(line, delimiter="|", lineterminator="\n").writerow(map(one_line, fields))
    return line.getvalue()


def json_line(**fields: object) -> str:
    """Escaped to ASCII, since loaders read in the locale's encoding. A field that is None is left out."""
    return json.dumps({name: value for name, value in fields.items() if value is not None}) + "\n"
