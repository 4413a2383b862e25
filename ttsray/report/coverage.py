"""What the tokenizer loses, and what the target trainer would cut."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.wording import counted, printable
from ttsray.steps.text.lost import LostCharacters

_ROWS_SHOWN = 5


@dataclass
class _Overlong:
    what: str
    limit: int
    rows: int = 0
    longest: tuple[tuple[int, str], ...] = ()

    def add(self, ids: pa.ChunkedArray, tokens: pa.ChunkedArray) -> None:
        lengths = pc.list_value_length(tokens)
        over = pc.greater(lengths, self.limit)
        found = list(zip(lengths.filter(over).to_pylist(), ids.filter(over).to_pylist(), strict=True))
        self.rows += len(found)
        self.longest = tuple(sorted([*self.longest, *found], key=lambda row: (-row[0], row[1]))[:_ROWS_SHOWN])

    def line(self) -> str:
        shown = ", ".join(f"{printable(row_id)} ({length:,})" for length, row_id in self.longest)
        more = f" and {self.rows - len(self.longest):,} more" if self.rows > len(self.longest) else ""
        return f"The trainer would cut {counted(self.rows, 'row')} at {self.limit} {self.what} ids: {shown}{more}."


class Coverage:
    def __init__(self, text_limit: int | None, speech_limit: int | None) -> None:
        self._lost = LostCharacters()
        limits = {"text": text_limit, "speech": speech_limit}
        self._overlong = [_Overlong(what, limit) for what, limit in limits.items() if limit is not None]

    def add(self, table: pa.Table) -> None:
        """Take in ``id``, ``text`` and whichever of ``lost_chars``, ``text_tokens`` and ``speech_tokens`` it has."""
        if "lost_chars" in table.column_names:
            lossy = table.select(["lost_chars", "id", "text"]).filter(pc.not_equal(table["lost_chars"], ""))
            for lost, row_id, text in zip(*(column.to_pylist() for column in lossy.columns), strict=True):
                self._lost.add(lost, row_id, text or "")
        for overlong in self._overlong:
            if f"{overlong.what}_tokens" in table.column_names:
                overlong.add(table["id"], table[f"{overlong.what}_tokens"])

    def lines(self) -> list[str]:
        """Empty when all is well."""
        lines = []
        if self._lost.rows:
            lines.append(f"Characters become unknown or vanish in {counted(self._lost.rows, 'row')}:")
            lines += self._lost.lines()
            lines.append("  Add them with train-tokenizer --extend, or reject rows with --set limits.reject_lost=true.")
        if cut := [overlong.line() for overlong in self._overlong if overlong.rows]:
            lines += [*cut, "  Reject such rows with --set limits.reject_over=true."]
        return lines
