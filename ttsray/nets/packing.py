"""Sequences of different lengths as the rows of one matrix, with no padding between them."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

MASK_ROW = 16
"""CUDA's fused attention copies a mask whose rows are not a multiple of this long."""

_Count = TypeVar("_Count", int, np.ndarray)


def ceil_div(count: _Count, size: int) -> _Count:
    return -(-count // size)


def round_up(count: _Count, step: int) -> _Count:
    return ceil_div(count, step) * step


def common_size(size: int) -> int:
    """Round up by at most an eighth. cuFFT and cuDNN make a plan for each new size, which stalls the GPU."""
    return round_up(size, 1 << max(size.bit_length() - 4, 0))


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Each sequence's first row."""
    return np.cumsum(lengths) - lengths


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each row's position within its sequence."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that start at ``starts``, one after another."""
    return np.repeat(starts, lengths) + positions(lengths)


def taps(lengths: np.ndarray, steps: np.ndarray, size: int, stride: int, left: int = 0) -> np.ndarray:
    """The rows under a window at each of a sequence's ``steps``, for ``gather``. Outside it they are the zero row."""
    offsets = (positions(steps) * stride - left)[:, None] + np.arange(size)
    inside = (offsets >= 0) & (offsets < np.repeat(lengths, steps)[:, None])
    return np.where(inside, offsets + np.repeat(starts_of(lengths), steps)[:, None], lengths.sum())


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """``rows[index]``, where the index past the last row gives zeros."""
    return F.pad(rows, (0, 0, 0, 1)).index_select(0, index.flatten()).unflatten(0, index.shape)


def join_windows(results: Iterable[np.ndarray], by_clip: Iterable[Sized], overlap: int = 0) -> list[np.ndarray]:
    """From all windows' results to each clip's, less ``overlap`` rows on each side of every seam."""
    remaining, joined = iter(results), []
    for windows in by_clip:
        parts = list(islice(remaining, len(windows)))
        for seam in range(1, len(parts)):
            parts[seam - 1] = parts[seam - 1][: len(parts[seam - 1]) - overlap]
            parts[seam] = parts[seam][overlap:]
        joined.append(parts[0] if len(parts) == 1 else np.concatenate(parts))
    return joined


class Packing:
    """The two steps of a transformer that must keep sequences apart: attention and convolution over time.

    The sequences come longest first. ``arrays`` must be uploaded, and handed back as ``on_device``.
    """

    def __init__(self, lengths: Sequence[int] | np.ndarray, reach: int, wide: bool) -> None:
        sizes = np.asarray(lengths)
        self._wide = wide
        self.arrays = _spacing(sizes, reach, wide)
        # A CPU attends to each length on its own, with no padding. A GPU pads to two lengths, to launch few kernels.
        edges = _best_cut(sizes) if wide else [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist(), len(sizes)]
        starts, self._groups = starts_of(sizes), []
        for group, (first, end) in enumerate(pairwise(edges)):
            rows = slice(int(starts[first]), int(starts[end - 1] + sizes[end - 1]))
            self._groups.append((rows, end - first))
            if wide:
                padding = _padding(starts[first:end], sizes[first:end])
                self.arrays |= {f"{name}{group}": array for name, array in padding.items()}

    def attend(self, q: Tensor, k: Tensor, v: Tensor, on_device: Mapping[str, Tensor]) -> Tensor:
        """Full attention within each sequence, from ``[rows, heads, width]`` to ``[rows, heads * width]``."""
        results = []
        for group, (rows, count) in enumerate(self._groups):
            if self._wide:
                parts = [x.index_select(0, on_device[f"padded{group}"].flatten()) for x in (q, k, v)]
                mask = on_device[f"mask{group}"].to(q.dtype)
            else:
                parts, mask = [x[rows] for x in (q, k, v)], None
            queries, keys, values = (x.unflatten(0, (count, -1)).transpose(1, 2) for x in parts)
            by_head = F.scaled_dot_product_attention(queries, keys, values, mask)
            result = by_head.transpose(1, 2).flatten(2).flatten(0, 1)
            results.append(result.index_select(0, on_device[f"real{group}"]) if self._wide else result)
        return torch.cat(results)

    def convolve(self, rows: Tensor, weight: Tensor, bias: Tensor | None, on_device: Mapping[str, Tensor]) -> Tensor:
        """A centred, grouped convolution over time. Each sequence sees zeros beyond its ends, up to ``reach`` rows."""
        spread, padding = gather(rows, on_device["spread"]), weight.shape[-1] // 2
        groups = rows.shape[1] // weight.shape[1]
        if self._wide:
            # Channels first is the layout for which torch has its own single CUDA kernel for a depthwise filter.
            kernel = weight[:, :, 0].clone(memory_format=torch.contiguous_format)
            result = F.conv1d(spread.T.contiguous(), kernel, bias, padding=padding, groups=groups).T
        else:
            # As a channels-last image of height 1, which needs no transposed copy.
            image = spread[None, None].permute(0, 3, 1, 2)
            result = F.conv2d(image, weight, bias, padding=(0, padding), groups=groups)[0, :, 0].T
        return result.index_select(0, on_device["spaced"])


def as_image_kernel(weight: Tensor) -> Tensor:
    """The weight of a 1-D convolution, laid out for ``Packing.convolve``."""
    return weight[:, :, None].clone(memory_format=torch.channels_last)


def _spacing(sizes: np.ndarray, gap: int, wide: bool) -> dict[str, np.ndarray]:
    """``spread`` gathers the rows with ``gap`` zero rows between the sequences, and ``spaced`` takes them back."""
    spaced, rows = spans(starts_of(sizes + gap), sizes), sizes.sum()
    size = int(spaced[-1]) + 1
    spread = np.full(common_size(size) if wide else size, rows)
    spread[spaced] = np.arange(rows)
    return {"spaced": spaced, "spread": spread}


def _padding(starts: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """``padded`` selects the rows of sequences at one length, ``mask`` hides the padding, and ``real`` drops it."""
    places = np.arange(round_up(sizes[0], MASK_ROW))
    is_real = places < sizes[:, None]
    return {
        "padded": starts[:, None] + np.where(is_real, places, 0),
        "mask": np.where(is_real, np.float32(0), np.float32("-inf"))[:, None, None],
        "real": np.flatnonzero(is_real),
    }


def _best_cut(sizes: np.ndarray) -> list[int]:
    """The edges of the two groups for which padded attention costs least."""
    if len(sizes) == 1:
        return [0, 1]
    cuts = np.arange(1, len(sizes))
    cost = cuts * sizes[0] ** 2 + (len(sizes) - cuts) * sizes[1:] ** 2
    return [0, int(cuts[cost.argmin()]), len(sizes)]
