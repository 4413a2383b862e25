"""Fit a recording's cuts to its corrections, where the segmenter now cuts elsewhere than the user saw.

A clip with a corrected text, drop or end keeps its cut, and the segmenter's clips give way to it. A corrected speaker
or language covers its stretch of time, and no clip reaches across the edge of one.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttsray.steps.segmenter import Segmenter, name_by_times
from ttsray.store.corrections.bindings import Stretch, Target
from ttsray.store.corrections.file import Edit
from ttsray.store.corrections.pending import SAME_TIME_S
from ttsray.store.corrections.sheet import TIMES

_COVERING = ("speaker", "language")
_ABOUT_LENGTH = ("too_short", "too_long", "no_pause")
_PADDING_S = 0.3  # a shorter remainder of a clip is the pause beside it
_TOUCH_S = 0.1


class Fix(NamedTuple):
    """A correction that applies to this recording."""

    number: int
    edit: Edit
    target: Target
    file: str
    layer: int
    """A named file lies above the dataset's own."""


class Piece(NamedTuple):
    """A clip of the recording."""

    parent: int
    """The segmenter's cut that it comes from, as a row of the clip table."""
    stretch: Stretch
    name: str
    reason: str | None
    detail: str | None
    notes: bytes | None
    fixes: tuple[Fix, ...] = ()


def recut(cuts: Sequence[Piece], fixes: Sequence[Fix], segmenter: Segmenter) -> list[Piece]:
    """The clips in order of time, each with the fixes that hold for it."""
    by_stretch: dict[Stretch, list[Fix]] = defaultdict(list)
    for fix in fixes:
        if fix.target.cut:
            by_stretch[next((s for s in by_stretch if _is_same(s, fix.target.cut)), fix.target.cut)].append(fix)
    free, kept, claimed, covers = list(cuts), [], [], []
    for stretch, own in by_stretch.items():
        same = next((cut for cut in free if _is_same(cut.stretch, stretch)), None)
        moved = _moved(stretch, own)
        name = own[-1].target.cut_name or ""
        if same and moved == stretch:
            free.remove(same)
            kept.append(same._replace(name=name, fixes=tuple(own)))
        elif any(map(_keeps_cut, own)):
            free = [cut for cut in free if cut is not same]
            kept.append(_keep(cuts, stretch, moved, own, segmenter)._replace(name=name))
            claimed += [moved] if same else [moved, stretch]
        else:
            covers += own

    edges = [*claimed, *_joined(covers, segmenter.shortest_s)]
    names = {fix.target.cut_name for fix in fixes}
    for cut in free:
        for piece in _split(cut, edges, segmenter.shortest_s):
            if any(_holds_middle(stretch, piece.stretch) for stretch in claimed):
                continue
            name = _name(piece.stretch) if piece.name in names else piece.name
            kept.append(piece._replace(name=name))
    covered = [piece._replace(fixes=(*_covering(covers, piece.stretch), *piece.fixes)) for piece in kept]
    return _with_distinct_names(sorted(covered, key=lambda piece: (piece.stretch.start_s, piece.parent)))


def lets_in(fix: Fix) -> bool:
    """Beside a clip that was kept, "no" only says that it is not dropped."""
    return fix.edit.field == "drop" and fix.edit.value == "no" and not fix.target.was_kept


def moved_ends(start_s: float, end_s: float, fixes: Sequence[Fix]) -> tuple[float, float]:
    ends = {"start_s": start_s, "end_s": end_s}
    typed = {fix.edit.field: float(fix.edit.value) for fix in fixes if fix.edit.field in TIMES}
    ends |= {field: seconds for field, seconds in typed.items() if abs(seconds - ends[field]) > SAME_TIME_S}
    return ends["start_s"], ends["end_s"]


def _keeps_cut(fix: Fix) -> bool:
    is_idle = fix.edit.value == "no" and fix.edit.field == "drop" and not lets_in(fix)
    return fix.edit.field not in _COVERING and not is_idle


def _moved(stretch: Stretch, fixes: Sequence[Fix]) -> Stretch:
    start_s, end_s = moved_ends(stretch.start_s, stretch.end_s, fixes)
    if (start_s, end_s) == (stretch.start_s, stretch.end_s):
        return stretch
    return Stretch(start_s, round(end_s - start_s, 6), stretch.channel)


def _keep(cuts: Sequence[Piece], seen: Stretch, moved: Stretch, fixes: list[Fix], segmenter: Segmenter) -> Piece:
    """The segmenter did not judge this very clip, so what it found wrong in any part of it counts."""
    nearest = max(cuts, key=lambda cut: _overlap_s(cut.stretch, moved))
    inside = [cut for cut in cuts if _overlap_s(cut.stretch, moved) > _TOUCH_S]
    faults = [(cut.reason, cut.detail) for cut in inside if cut.reason and cut.reason not in _ABOUT_LENGTH]
    if not segmenter.is_one_voice([cut.notes for cut in inside if cut.notes and not cut.reason]):
        faults.append(("two_voices", f"at {moved.start_s:.1f} s: the corrected clip has more than one voice"))
    if moved == seen:
        faults += [(fix.target.reason, "as when it was corrected") for fix in fixes if fix.target.reason]
    reason, detail = faults[0] if faults else (None, None)
    return Piece(nearest.parent, moved, "", reason, detail, nearest.notes, tuple(fixes))


def _joined(covers: Sequence[Fix], gap_s: float) -> Iterator[Stretch]:
    """Neighbouring clips that were given the same speaker make one stretch."""
    alike = defaultdict(list)
    for fix in covers:
        if fix.target.cut and fix.edit.field in _COVERING:
            alike[fix.edit.field, fix.edit.value, fix.target.cut.channel].append(fix.target.cut)
    for stretches in alike.values():
        current, *later = sorted(stretches, key=lambda stretch: stretch.start_s)
        for stretch in later:
            if stretch.start_s - current.end_s < gap_s:
                current = current._replace(duration_s=max(stretch.end_s, current.end_s) - current.start_s)
            else:
                yield current
                current = stretch
        yield current


def _split(cut: Piece, stretches: Sequence[Stretch], shortest_s: float) -> Iterator[Piece]:
    whole = cut.stretch
    edges = {edge for other in stretches if other.shares_channel(whole) for edge in (other.start_s, other.end_s)}
    inner = sorted(edge for edge in edges if whole.start_s + SAME_TIME_S < edge < whole.end_s - SAME_TIME_S)
    if not inner:
        yield cut
        return
    for start_s, end_s in itertools.pairwise([whole.start_s, *inner, whole.end_s]):
        stretch = Stretch(round(start_s, 6), round(end_s - start_s, 6), whole.channel)
        piece = cut._replace(stretch=stretch, name=_name(stretch))
        if stretch.duration_s < shortest_s and not cut.reason:
            detail = f"at {start_s:.1f} s: {stretch.duration_s:.1f} s that are left beside a corrected clip"
            piece = piece._replace(reason="too_short", detail=detail)
        if stretch.duration_s >= _PADDING_S:
            yield piece


def _covering(covers: Sequence[Fix], stretch: Stretch) -> list[Fix]:
    """The fix that covers most of the clip comes last, and so wins. Of equals, that with the shorter stretch does."""
    ranked = []
    for fix in covers:
        if fix.target.cut and (share_s := _overlap_s(fix.target.cut, stretch)) > _TOUCH_S:
            ranked.append(((round(share_s, 2), -fix.target.cut.duration_s), fix))
    return [fix for _, fix in sorted(ranked, key=lambda pair: pair[0])]


def _with_distinct_names(pieces: list[Piece]) -> list[Piece]:
    """Slices go by their numbers, so two that were corrected under different settings can have one name."""
    taken: set[str] = set()
    for number, piece in enumerate(pieces):
        name = piece.name if piece.name not in taken else f"{piece.name}_{number}"
        pieces[number] = piece._replace(name=name)
        taken.add(name)
    return pieces


def _name(stretch: Stretch) -> str:
    return name_by_times(stretch.start_s, stretch.end_s) + ("" if stretch.channel is None else f"_ch{stretch.channel}")


def _is_same(one: Stretch, other: Stretch) -> bool:
    distance_s = max(abs(one.start_s - other.start_s), abs(one.end_s - other.end_s))
    return distance_s <= SAME_TIME_S and one.channel == other.channel


def _overlap_s(one: Stretch, other: Stretch) -> float:
    """Negative for a gap."""
    if not one.shares_channel(other):
        return -float("inf")
    return min(one.end_s, other.end_s) - max(one.start_s, other.start_s)


def _holds_middle(outer: Stretch, inner: Stretch) -> bool:
    return outer.shares_channel(inner) and outer.start_s < inner.start_s + inner.duration_s / 2 < outer.end_s
