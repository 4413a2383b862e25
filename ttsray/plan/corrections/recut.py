"""Fit a recording's cuts to its corrections, where the segmenter now cuts elsewhere than the user saw.

A clip with a corrected text, drop or end keeps its cut, and the segmenter's clips give way to it. A corrected speaker
or language covers its stretch of time, and no clip reaches across the edge of one.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttsray.steps.segmenter import Segmenter, name_by_times
from ttsray.store.corrections.bindings import Target, TimeSpan
from ttsray.store.corrections.file import Edit
from ttsray.store.corrections.pending import SAME_TIME_S
from ttsray.store.corrections.sheet import TIMES

_COVERING = ("speaker", "language")
_ABOUT_LENGTH = ("too_short", "too_long", "no_pause")
_PADDING_S = 0.3  # a shorter remainder of a clip is the pause beside it
_TOUCH_S = 0.1
_MIX = -1


class Fix(NamedTuple):
    """A correction that applies to this recording."""

    number: int
    edit: Edit
    target: Target
    file: str
    layer: int
    """A named file lies above the dataset's own."""


class PlacedCut(NamedTuple):
    """A clip of the recording."""

    parent: int
    """The segmenter's cut that it comes from, as a row of the clip table."""
    stretch: TimeSpan
    name: str
    reason: str | None
    detail: str | None
    notes: bytes | None
    fixes: tuple[Fix, ...] = ()


class _Stretches:
    """Many, to compare one with at a time. A long recording may have thousands of corrected clips."""

    def __init__(self, stretches: Sequence[TimeSpan]) -> None:
        self._starts_s = np.array([stretch.start_s for stretch in stretches])
        self._ends_s = np.array([stretch.end_s for stretch in stretches])
        self._channels = np.array([_MIX if stretch.channel is None else stretch.channel for stretch in stretches])

    def find(self, stretch: TimeSpan) -> int | None:
        distances_s = np.maximum(abs(self._starts_s - stretch.start_s), abs(self._ends_s - stretch.end_s))
        is_same = (distances_s <= SAME_TIME_S) & (
            self._channels == (_MIX if stretch.channel is None else stretch.channel)
        )
        return int(is_same.argmax()) if is_same.any() else None

    def overlaps_s(self, stretch: TimeSpan) -> np.ndarray:
        """Negative for a gap."""
        overlaps_s = np.minimum(self._ends_s, stretch.end_s) - np.maximum(self._starts_s, stretch.start_s)
        return np.where(self._share_channel(stretch), overlaps_s, -np.inf)

    def edges_in(self, stretch: TimeSpan) -> list[float]:
        sharing = self._share_channel(stretch)
        edges = np.concatenate([self._starts_s[sharing], self._ends_s[sharing]])
        is_inside = (edges > stretch.start_s + SAME_TIME_S) & (edges < stretch.end_s - SAME_TIME_S)
        return list(np.unique(edges[is_inside]).tolist())

    def _share_channel(self, stretch: TimeSpan) -> np.ndarray:
        return np.asarray((self._channels == _MIX) | (self._channels == stretch.channel) | (stretch.channel is None))


def recut(cuts: Sequence[PlacedCut], fixes: Sequence[Fix], segmenter: Segmenter) -> list[PlacedCut]:
    """The clips in order of time, each with the fixes that hold for it."""
    cut_stretches = _Stretches([cut.stretch for cut in cuts])
    free, kept, claimed, covers = dict(enumerate(cuts)), [], [], []
    for stretch, own in _by_stretch(fixes).items():
        number = cut_stretches.find(stretch)
        is_still_cut = number in free
        moved, name = _moved(stretch, own), own[-1].target.cut_name or ""
        if number is not None and is_still_cut and moved == stretch:
            free[number] = free[number]._replace(name=name, fixes=tuple(own))
            if any(map(_keeps_cut, own)):  # else it gives way, as any cut does, to what was corrected inside it
                kept.append(free.pop(number))
        elif any(map(_keeps_cut, own)):
            piece = _keep(cuts, cut_stretches.overlaps_s(moved), moved, own, segmenter)
            kept.append(piece._replace(name=name))
            free.pop(-1 if number is None else number, None)
            claimed += [moved] if is_still_cut else [moved, stretch]
        else:
            covers += [(stretch, fix) for fix in own if fix.edit.field in _COVERING]

    edges, taken = _Stretches([*claimed, *_joined(covers, segmenter.shortest_s)]), _Stretches(claimed)
    names = {fix.target.cut_name for fix in fixes}
    for cut in free.values():
        inner = edges.edges_in(cut.stretch)
        if inner:
            covers += [(cut.stretch, fix) for fix in cut.fixes if fix.edit.field in _COVERING]
        for piece in _split(cut, inner, segmenter.shortest_s):
            if not (taken.overlaps_s(piece.stretch) > piece.stretch.duration_s / 2).any():
                is_misnamed = piece.name in names and not piece.fixes
                kept.append(piece._replace(name=_name(piece.stretch)) if is_misnamed else piece)
    return _with_distinct_names(sorted(_covered(kept, covers), key=lambda piece: (piece.stretch.start_s, piece.parent)))


def lets_in(fixes: Sequence[Fix]) -> bool:
    """Beside a clip that passed all rules as it is cut, "no" only says that it is not dropped."""
    is_moved = any(fix.edit.field in TIMES for fix in fixes)
    targets = [fix.target for fix in fixes if (fix.edit.field, fix.edit.value) == ("drop", "no")]
    return any(is_moved or target.reason or not target.was_kept for target in targets)


def moved_ends(start_s: float, end_s: float, fixes: Sequence[Fix]) -> tuple[float, float]:
    ends = {"start_s": start_s, "end_s": end_s}
    typed = {fix.edit.field: float(fix.edit.value) for fix in fixes if fix.edit.field in TIMES}
    ends |= {field: seconds for field, seconds in typed.items() if abs(seconds - ends[field]) > SAME_TIME_S}
    return ends["start_s"], ends["end_s"]


def _keeps_cut(fix: Fix) -> bool:
    is_idle = fix.edit.value == "no" and fix.edit.field == "drop" and not lets_in([fix])
    return fix.edit.field not in _COVERING and not is_idle


def _moved(stretch: TimeSpan, fixes: Sequence[Fix]) -> TimeSpan:
    start_s, end_s = moved_ends(stretch.start_s, stretch.end_s, fixes)
    if (start_s, end_s) == (stretch.start_s, stretch.end_s):
        return stretch
    return TimeSpan(start_s, round(end_s - start_s, 6), stretch.channel)


def _by_stretch(fixes: Sequence[Fix]) -> dict[TimeSpan, list[Fix]]:
    """Two runs may have noted one clip's times with different rounding."""
    cut_fixes = [(fix.target.cut, fix) for fix in fixes if fix.target.cut]
    stretches = _Stretches([stretch for stretch, _ in cut_fixes])
    by_stretch = defaultdict(list)
    for stretch, fix in cut_fixes:
        first, _ = cut_fixes[stretches.find(stretch) or 0]
        by_stretch[first].append(fix)
    return by_stretch


def _keep(
    cuts: Sequence[PlacedCut], overlaps_s: np.ndarray, moved: TimeSpan, fixes: list[Fix], segmenter: Segmenter
) -> PlacedCut:
    """The segmenter did not judge this very clip, so what it found wrong in any part of it counts."""
    nearest = cuts[int(overlaps_s.argmax())]
    inside = [cuts[number] for number in np.flatnonzero(overlaps_s > _TOUCH_S).tolist()]
    faults = [(cut.reason, cut.detail) for cut in inside if cut.reason and cut.reason not in _ABOUT_LENGTH]
    if not segmenter.is_one_voice([cut.notes for cut in inside if cut.notes and not cut.reason]):
        faults.append(("two_voices", f"at {moved.start_s:.1f} s: the corrected clip has more than one voice"))
    if not any(fix.edit.field in TIMES for fix in fixes):
        faults += [(fix.target.reason, "as when it was corrected") for fix in fixes if fix.target.reason]
    reason, detail = faults[0] if faults else (None, None)
    return PlacedCut(nearest.parent, moved, "", reason, detail, nearest.notes, tuple(fixes))


def _joined(covers: Sequence[tuple[TimeSpan, Fix]], gap_s: float) -> Iterator[TimeSpan]:
    """Neighbouring clips that were given the same speaker make one stretch."""
    alike = defaultdict(list)
    for stretch, fix in covers:
        alike[fix.edit.field, fix.edit.value, stretch.channel].append(stretch)
    for stretches in alike.values():
        current, *later = sorted(stretches, key=lambda stretch: stretch.start_s)
        for stretch in later:
            if stretch.start_s - current.end_s < gap_s:
                current = current._replace(duration_s=max(stretch.end_s, current.end_s) - current.start_s)
            else:
                yield current
                current = stretch
        yield current


def _split(cut: PlacedCut, inner: list[float], shortest_s: float) -> Iterator[PlacedCut]:
    whole = cut.stretch
    if not inner:
        yield cut
        return
    for start_s, end_s in itertools.pairwise([whole.start_s, *inner, whole.end_s]):
        stretch = TimeSpan(round(start_s, 6), round(end_s - start_s, 6), whole.channel)
        piece = cut._replace(stretch=stretch, name=_name(stretch), fixes=())
        if stretch.duration_s < shortest_s and not cut.reason:
            detail = f"at {start_s:.1f} s: {stretch.duration_s:.1f} s that are left beside a corrected clip"
            piece = piece._replace(reason="too_short", detail=detail)
        if stretch.duration_s >= _PADDING_S:
            yield piece


def _covered(pieces: Sequence[PlacedCut], covers: Sequence[tuple[TimeSpan, Fix]]) -> Iterator[PlacedCut]:
    """The fix that covers most of a clip comes last, and so wins. Of equals, that with the shorter stretch does."""
    stretches = _Stretches([stretch for stretch, _ in covers])
    for piece in pieces:
        shares_s = stretches.overlaps_s(piece.stretch).round(2)
        ranked = sorted(
            (shares_s[n], -covers[n][0].duration_s, n) for n in np.flatnonzero(shares_s > _TOUCH_S).tolist()
        )
        yield piece._replace(fixes=(*(covers[number][1] for *_, number in ranked), *piece.fixes))


def _with_distinct_names(pieces: list[PlacedCut]) -> list[PlacedCut]:
    """Slices go by their numbers, so two that were corrected under different settings can have one name."""
    taken: set[str] = set()
    for number, piece in enumerate(pieces):
        name = piece.name if piece.name not in taken else f"{piece.name}_{number}"
        pieces[number] = piece._replace(name=name)
        taken.add(name)
    return pieces


def _name(stretch: TimeSpan) -> str:
    return name_by_times(stretch.start_s, stretch.end_s) + ("" if stretch.channel is None else f"_ch{stretch.channel}")
