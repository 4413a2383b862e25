"""Split a recording at its silences, by the rule that RVC's trainers use."""

import numpy as np

HOP_S = 0.015
_WINDOW_HOPS = 4

# In frames.
_MIN_PIECE = 100
_MIN_GAP = 27
_KEPT_SILENCE = 33


def frame_levels(hop_energies: np.ndarray, hop: int) -> np.ndarray:
    """Centred RMS frames, from the sum of squares of each whole hop and then of what is left over, if only nothing."""
    padded = np.pad(hop_energies, (_WINDOW_HOPS // 2, _WINDOW_HOPS // 2 - 1))
    return np.sqrt(np.convolve(padded, np.ones(_WINDOW_HOPS), "valid") / (_WINDOW_HOPS * hop))


def find_pieces(levels: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    """The half-open ranges of frames to keep, in order."""

    def quietest(first: int, last: int) -> int:
        return first + int(levels[first : last + 1].argmin())

    pieces = []
    piece_start = 0
    edges = np.flatnonzero(np.diff(levels < threshold, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2).tolist():
        gap = end - start
        if end == len(levels):
            if gap < _MIN_GAP:
                break
            cut, resume = quietest(start, start + _KEPT_SILENCE), end
        elif start == 0:
            if gap > _KEPT_SILENCE:
                piece_start = quietest(end - _KEPT_SILENCE, end)
            continue
        elif gap < _MIN_GAP or end - piece_start < _MIN_PIECE:
            continue
        elif gap <= _KEPT_SILENCE:
            cut = resume = quietest(start, end)
        else:
            # Where these two ranges overlap, the quietest frame of the overlap always lies between their results.
            cut, resume = quietest(start, start + _KEPT_SILENCE), quietest(end - _KEPT_SILENCE, end)
        pieces.append((piece_start, cut))
        piece_start = resume
    pieces.append((piece_start, len(levels)))
    return [(start, end) for start, end in pieces if end > start]
