"""Fit a recording's cuts to its corrections, where the segmenter now cuts elsewhere than the user saw.

A clip with a corrected text, drop or end keeps its cut, and the segmenter's clips give way to it. A corrected speaker
or language covers its span of time, and no clip reaches across the edge of one.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ttsray.steps.segmenter import Segmenter, name_by_times
from ttsray.store.corrections.bindings import Target, TimeSpan
from ttsray.store.corrections.file import Edit
from ttsray.store.corrections.pending import SAME_TIME_S
from ttsray.store.corrections.sheet import TIMES

_COVERING = ("speaker", "language")
"""The fields that hold for a span of time, however it is cut."""
_ABOUT_LENGTH = ("too_short", "too_long", "no_pause")
_PADDING_S = 0.3  # a shorter remainder of a clip is the pause beside it
_TOUCH_S = 0.1  # spans that overlap less only touch
_MIX = -1  # in the place of a channel


class Fix(NamedTuple):
    """A correction that applies to this recording."""

    number: int
    """Its place among all corrections."""
    edit: Edit
    target: Target
    file: str
    layer: int
    """A named file lies above the dataset's own."""


class PlacedCut(NamedTuple):
    """A clip of the recording."""

    parent: int
    """The segmenter's cut that it comes from, as a row of the clip table."""
    span: TimeSpan
    name: str
    reason: str | None
    detail: str | None
    notes: bytes | None
    fixes: tuple[Fix, ...] = ()


class _Spans:
    """Many, to compare one with at a time. A long recording may have thousands of corrected clips."""

    def __init__(self, spans: Sequence[TimeSpan]) -> None:
        self._starts_s = np.array([span.start_s for span in spans])
        self._ends_s = np.array([span.end_s for span in spans])
        self._channels = np.array(list(map(_channel_of, spans)))

    def find(self, span: TimeSpan) -> int | None:
        distances_s = np.maximum(abs(self._starts_s - span.start_s), abs(self._ends_s - span.end_s))
        is_same = (distances_s <= SAME_TIME_S) & (self._channels == _channel_of(span))
        return int(is_same.argmax()) if is_same.any() else None

    def overlaps_s(self, span: TimeSpan) -> np.ndarray:
        """Negative for a gap."""
        overlaps_s = np.minimum(self._ends_s, span.end_s) - np.maximum(self._starts_s, span.start_s)
        return np.where(self._share_channel(span), overlaps_s, -np.inf)

    def edges_in(self, span: TimeSpan) -> list[float]:
        sharing = self._share_channel(span)
        edges = np.concatenate([self._starts_s[sharing], self._ends_s[sharing]])
        is_inside = (edges > span.start_s + SAME_TIME_S) & (edges < span.end_s - SAME_TIME_S)
        return list(np.unique(edges[is_inside]).tolist())

    def _share_channel(self, span: TimeSpan) -> np.ndarray:
        return np.asarray((self._channels == _MIX) | (self._channels == span.channel) | (span.channel is None))


def _channel_of(span: TimeSpan) -> int:
    return _MIX if span.channel is None else span.channel


@dataclass
class _Placement:
    """A recording's clips while the corrections are fitted in."""

    free: dict[int, PlacedCut]
    """The segmenter's cuts that may still have to give way, by number."""
    kept: list[PlacedCut] = field(default_factory=list)
    claimed: list[TimeSpan] = field(default_factory=list)
    """Spans that belong to a corrected clip which the segmenter did not cut."""
    covers: list[tuple[TimeSpan, Fix]] = field(default_factory=list)
    """The fixes that hold for whichever clips lie in a span."""

    def cover(self, span: TimeSpan, fixes: Sequence[Fix]) -> None:
        self.covers += [(span, fix) for fix in fixes if fix.edit.field in _COVERING]


def recut(cuts: Sequence[PlacedCut], fixes: Sequence[Fix], segmenter: Segmenter) -> list[PlacedCut]:
    """The clips in order of time, each with the fixes that hold for it."""
    placement = _place_corrected(cuts, fixes, segmenter)
    _place_others(placement, {fix.target.cut_name for fix in fixes}, segmenter.shortest_s)
    pieces = sorted(_covered(placement.kept, placement.covers), key=lambda piece: (piece.span.start_s, piece.parent))
    return _with_distinct_names(pieces)


def _place_corrected(cuts: Sequence[PlacedCut], fixes: Sequence[Fix], segmenter: Segmenter) -> _Placement:
    cut_spans = _Spans([cut.span for cut in cuts])
    placement = _Placement(dict(enumerate(cuts)))
    for span, own in _by_span(fixes).items():
        number = cut_spans.find(span)
        same_cut = None if number is None else placement.free.get(number)
        name = own[-1].target.cut_name or ""
        moved = _moved(span, own)
        keeps_cut = any(map(_keeps_cut, own))
        if same_cut and moved == span:
            placement.free[same_cut.parent] = same_cut._replace(name=name, fixes=tuple(own))
            if keeps_cut:  # else it gives way, as any cut does, to what was corrected inside it
                placement.kept.append(placement.free.pop(same_cut.parent))
        elif keeps_cut:
            piece = _as_corrected(cuts, cut_spans.overlaps_s(moved), moved, own, segmenter)
            placement.kept.append(piece._replace(name=name))
            placement.claimed.append(moved)
            if same_cut:
                del placement.free[same_cut.parent]
            else:
                placement.claimed.append(span)
        else:
            placement.cover(span, own)
    return placement


def _place_others(placement: _Placement, corrected_names: Collection[str | None], shortest_s: float) -> None:
    """Split the free cuts at the edges of what is claimed or covered, and keep the pieces that are not claimed."""
    edges = _Spans([*placement.claimed, *_joined(placement.covers, shortest_s)])
    claimed = _Spans(placement.claimed)
    for cut in placement.free.values():
        inner = edges.edges_in(cut.span)
        if inner:
            placement.cover(cut.span, cut.fixes)
        for piece in _split(cut, inner, shortest_s):
            if (claimed.overlaps_s(piece.span) > piece.span.duration_s / 2).any():
                continue
            has_anothers_name = piece.name in corrected_names and not piece.fixes
            placement.kept.append(piece._replace(name=_name(piece.span)) if has_anothers_name else piece)


def lets_in(fixes: Sequence[Fix]) -> bool:
    """Beside a clip that passed all rules as it is cut, "no" only says that it is not dropped."""
    is_moved = any(fix.edit.field in TIMES for fix in fixes)
    targets = [fix.target for fix in fixes if (fix.edit.field, fix.edit.value) == ("drop", "no")]
    return any(is_moved or target.reason or not target.was_kept for target in targets)


def moved_ends(start_s: float, end_s: float, fixes: Sequence[Fix]) -> tuple[float, float]:
    """A time that differs only by a spreadsheet's rounding moves nothing."""
    ends = {"start_s": start_s, "end_s": end_s}
    typed = {fix.edit.field: float(fix.edit.value) for fix in fixes if fix.edit.field in TIMES}
    ends |= {end: seconds for end, seconds in typed.items() if abs(seconds - ends[end]) > SAME_TIME_S}
    return ends["start_s"], ends["end_s"]


def _keeps_cut(fix: Fix) -> bool:
    changes_nothing = (fix.edit.field, fix.edit.value) == ("drop", "no") and not lets_in([fix])
    return fix.edit.field not in _COVERING and not changes_nothing


def _moved(span: TimeSpan, fixes: Sequence[Fix]) -> TimeSpan:
    start_s, end_s = moved_ends(span.start_s, span.end_s, fixes)
    if (start_s, end_s) == (span.start_s, span.end_s):
        return span
    return TimeSpan(start_s, round(end_s - start_s, 6), span.channel)


def _by_span(fixes: Sequence[Fix]) -> dict[TimeSpan, list[Fix]]:
    """Two runs may have noted one clip's times with different rounding."""
    cut_fixes = [(fix.target.cut, fix) for fix in fixes if fix.target.cut]
    spans = _Spans([span for span, _ in cut_fixes])
    by_span = defaultdict(list)
    for span, fix in cut_fixes:
        first, _ = cut_fixes[spans.find(span) or 0]
        by_span[first].append(fix)
    return by_span


def _as_corrected(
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
    """Neighbouring clips that were given the same speaker make one span."""
    alike = defaultdict(list)
    for span, fix in covers:
        alike[fix.edit.field, fix.edit.value, span.channel].append(span)
    for spans in alike.values():
        current, *later = sorted(spans, key=lambda span: span.start_s)
        for span in later:
            if span.start_s - current.end_s < gap_s:
                current = current._replace(duration_s=max(span.end_s, current.end_s) - current.start_s)
            else:
                yield current
                current = span
        yield current


def _split(cut: PlacedCut, inner: list[float], shortest_s: float) -> Iterator[PlacedCut]:
    whole = cut.span
    if not inner:
        yield cut
        return
    for start_s, end_s in itertools.pairwise([whole.start_s, *inner, whole.end_s]):
        span = TimeSpan(round(start_s, 6), round(end_s - start_s, 6), whole.channel)
        piece = cut._replace(span=span, name=_name(span), fixes=())
        if span.duration_s < shortest_s and not cut.reason:
            detail = f"at {start_s:.1f} s: {span.duration_s:.1f} s that are left beside a corrected clip"
            piece = piece._replace(reason="too_short", detail=detail)
        if span.duration_s >= _PADDING_S:
            yield piece


def _covered(pieces: Sequence[PlacedCut], covers: Sequence[tuple[TimeSpan, Fix]]) -> Iterator[PlacedCut]:
    """The fix that covers most of a clip comes last, and so wins. Of equals, that with the shorter span does."""
    spans = _Spans([span for span, _ in covers])
    for piece in pieces:
        shares_s = spans.overlaps_s(piece.span).round(2)
        overlapping = np.flatnonzero(shares_s > _TOUCH_S).tolist()
        ranked = sorted((shares_s[number], -covers[number][0].duration_s, number) for number in overlapping)
        covering = [covers[number][1] for *_, number in ranked]
        yield piece._replace(fixes=(*covering, *piece.fixes))


def _with_distinct_names(pieces: list[PlacedCut]) -> list[PlacedCut]:
    """Slices go by their numbers, so two that were corrected under different settings can have one name."""
    taken: set[str] = set()
    for number, piece in enumerate(pieces):
        name = piece.name if piece.name not in taken else f"{piece.name}_{number}"
        pieces[number] = piece._replace(name=name)
        taken.add(name)
    return pieces


def _name(span: TimeSpan) -> str:
    return name_by_times(span.start_s, span.end_s) + ("" if span.channel is None else f"_ch{span.channel}")
