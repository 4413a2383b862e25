"""The rows that an export left out or has doubts about, by reason."""

from collections import defaultdict
from collections.abc import Iterator

from ttsray.core.wording import counted, printable

NOTES_NAME = "ttsray_notes.txt"
_SHOWN = 3


class Notes:
    def __init__(self) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.doubts: dict[str, list[str]] = defaultdict(list)

    def summary(self) -> list[str]:
        groups = list(self._groups())
        lines = [f"{title}: {', '.join(id[:60] for id in ids[:_SHOWN])}" for title, ids in groups]
        return [line + (", ..." if len(ids) > _SHOWN else "") for line, (_, ids) in zip(lines, groups, strict=True)]

    def text(self) -> Iterator[str]:
        for title, ids in self._groups():
            yield f"{title}:\n"
            yield from (f"  {id}\n" for id in ids)

    def _groups(self) -> Iterator[tuple[str, list[str]]]:
        for verdict, reasons in (("Left out", self.left_out), ("Warning for", self.doubts)):
            for reason, ids in sorted(reasons.items()):
                yield f"{verdict} {counted(len(ids), 'clip')} ({printable(reason)})", sorted(map(printable, ids))
