"""What a mistyped id or label was likely meant to be."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA

from ttsray.core.tables import Cells

_DESCRIBED = 5
_COMPARED_CHARS = 300


def nearest(typed: Sequence[str], names: Iterable[Cells]) -> dict[str, tuple[int, str]]:
    """For each typed name, the fewest edits to one of ``names``, and that name. The least tuple is the best answer.

    ``names`` is read once, a piece at a time. The time grows with both counts, so ask about a few.
    """
    best: dict[str, tuple[int, str]] = {}
    for cells in names:
        piece = pc.utf8_slice_codeunits(pc.unique(cells).drop_null().cast(pa.string()), 0, _COMPARED_CHARS)
        choices = piece.sort().to_pylist()
        for name in typed:
            if found := process.extractOne(name[:_COMPARED_CHARS], choices, scorer=OSA.distance):
                choice, edits, _ = found
                best[name] = min((edits, choice), best.get(name, (edits, choice)))
    return best


def describe_unknown(typed: Sequence[str], names: Iterable[Cells]) -> str:
    """As in "'lj_33' (nearest: 'lj_3'), 'jon' (nearest: 'john') and 7 more"."""
    first = typed[:_DESCRIBED]
    found = nearest(first, names)
    listed = (repr(name[:80]) + (f" (nearest: {found[name][1]!r})" if name in found else "") for name in first)
    return ", ".join(listed) + (f" and {len(typed) - len(first):,} more" if len(typed) > len(first) else "")
