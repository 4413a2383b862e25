"""Sequences of different lengths as the rows of one matrix, with no padding between them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def common_size(size: int) -> int:
    """Round up by at most an eighth. cuFFT and cuDNN make a plan for each new size, which stalls the GPU."""
    step = 1 << max(size.bit_length() - 4, 0)
    return -(-size // step) * step


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each row's position within its sequence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that start at ``starts``, one after another."""
    return np.repeat(starts, lengths) + positions(lengths)


def taps(lengths: np.ndarray, steps: np.ndarray, size: int, stride: int, left: int = 0) -> np.ndarray:
    """The rows under a window at each of a sequence's ``steps``, for ``gather``. Outside it they are the zero row."""
    offsets = (positions(steps) * stride - left)[:, None] + np.arange(size)
    inside = (offsets >= 0) & (offsets < np.repeat(lengths, steps)[:, None])
    return np.where(inside, offsets + np.repeat(np.cumsum(lengths) - lengths, steps)[:, None], lengths.sum())


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """``rows[index]``, where the index past the last row gives zeros."""
    return F.pad(rows, (0, 0, 0, 1)).index_select(0, index.flatten()).unflatten(0, index.shape)


def join_windows(windows: Sequence[np.ndarray], overlap: int) -> np.ndarray:
    """Join the results for a long clip's windows, less ``overlap`` rows on each side of every seam."""
    last = len(windows) - 1
    if not last:
        return windows[0]
    return np.concatenate(
        [rows[overlap if i else 0 : -overlap if i < last else None] for i, rows in enumerate(windows)]
    )


class Packing:
    """The two steps of a transformer that must keep sequences apart: attention and convolution over time.

    The sequences come longest first. ``arrays`` must be uploaded, and handed back as ``on_device``.
    """

    def __init__(self, lengths: Sequence[int] | np.ndarray, reach: int, wide: bool) -> None:
        sizes = np.asarray(lengths)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        self._wide = wide
        spaced = spans(starts[:-1] + reach * np.arange(len(sizes)), sizes)
        size = int(spaced[-1]) + 1
        spread = np.full(common_size(size) if wide else size, starts[-1])
        spread[spaced] = np.arange(starts[-1])
        self.arrays = {"spaced": spaced, "spread": spread}

        # A CPU attends to each length on its own, with no padding. A GPU pads to two lengths, to launch few kernels.
        edges = _best_cut(sizes) if wide else [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist(), len(sizes)]
        self._groups = [(int(starts[a]), int(starts[b]), b - a) for a, b in pairwise(edges)]
        if wide:
            for group, (a, b) in enumerate(pairwise(edges)):
                # CUDA's fused attention copies a mask whose rows are not a multiple of 16 long.
                grid = np.arange(-(-sizes[a] // 16) * 16)
                real = grid < sizes[a:b, None]
                self.arrays[f"padded{group}"] = np.where(real, starts[a:b, None] + grid, starts[a:b, None])
                self.arrays[f"mask{group}"] = np.where(real, np.float32(0), np.float32("-inf"))[:, None, None]
                self.arrays[f"real{group}"] = np.flatnonzero(real)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, on_device: Mapping[str, Tensor]) -> Tensor:
        """Full attention within each sequence, from ``[rows, heads, width]`` to ``[rows, heads * width]``."""
        results = []
        for group, (start, end, count) in enumerate(self._groups):
            if self._wide:
                parts = [x.index_select(0, on_device[f"padded{group}"].flatten()) for x in (q, k, v)]
                mask = on_device[f"mask{group}"].to(q.dtype)
            else:
                parts, mask = [x[start:end] for x in (q, k, v)], None
            queries, keys, values = (x.unflatten(0, (count, -1)).transpose(1, 2) for x in parts)
            result = (
                F.scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2).flatten(2).flatten(0, 1)
            )
            results.append(result.index_select(0, on_device[f"real{group}"]) if self._wide else result)
        return torch.cat(results)

    def convolve(self, rows: Tensor, weight: Tensor, bias: Tensor | None, on_device: Mapping[str, Tensor]) -> Tensor:
        """A centred, grouped convolution over time. Each sequence sees zeros beyond its ends, up to ``reach`` rows."""
        spread, padding = gather(rows, on_device["spread"]), weight.shape[-1] // 2
        if self._wide:
            # Channels first is the layout for which torch has its own single CUDA kernel for a depthwise filter.
            kernel = weight[:, :, 0].clone(memory_format=torch.contiguous_format)
            groups = rows.shape[1] // weight.shape[1]
            result = F.conv1d(spread.T.contiguous(), kernel, bias, padding=padding, groups=groups).T
        else:
            result = convolve_rows(spread, weight, bias, padding=padding)
        return result.index_select(0, on_device["spaced"])


def convolve_rows(rows: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, padding: int = 0) -> Tensor:
    """Convolve ``[time, channels]`` as a channels-last image of height 1, which needs no transposed copy."""
    image = rows[None, None].permute(0, 3, 1, 2)
    groups = rows.shape[1] // weight.shape[1]
    return F.conv2d(image, weight, bias, (1, stride), (0, padding), groups=groups)[0, :, 0].T


def as_image_kernel(weight: Tensor) -> Tensor:
    """The weight of a 1-D convolution, laid out for ``convolve_rows``."""
    return weight[:, :, None].clone(memory_format=torch.channels_last)


def _best_cut(sizes: np.ndarray) -> list[int]:
    """The edges of the two groups for which padded attention costs least."""
    if len(sizes) == 1:
        return [0, 1]
    cuts = np.arange(1, len(sizes))
    cost = cuts * sizes[0] ** 2 + (len(sizes) - cuts) * sizes[1:] ** 2
    return [0, int(cuts[cost.argmin()]), len(sizes)]
