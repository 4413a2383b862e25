"""Statistics by group, in NumPy. Groups are numbered from 0."""

import numpy as np


def medians(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The median of each group; NaN for a group with no values."""
    ordered = values[np.lexsort((values, groups))]
    sizes = np.bincount(groups, minlength=count)
    filled = sizes > 0
    starts = (np.cumsum(sizes) - sizes)[filled]
    result = np.full(count, np.nan)
    result[filled] = (ordered[starts + (sizes[filled] - 1) // 2] + ordered[starts + sizes[filled] // 2]) / 2
    return result


def spreads(residuals: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """A standard deviation about zero that outliers do not move; 0 for a group with no values."""
    return np.nan_to_num(1.4826 * medians(np.abs(residuals), groups, count))


def firsts(order: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Of the rows listed in ``order``, the first of each group; -1 for a group with none."""
    present, places = np.unique(groups[order], return_index=True)
    result = np.full(count, -1, np.int32)
    result[present] = order[places]
    return result
