"""A map's clusters, as the rows of a table."""

from typing import Any

import numpy as np

from gpuperm.results.fields import ResultFields


def table(result: ResultFields) -> dict[str, Any]:
    """The columns, with an entry for each cluster in the order of their labels."""
    if result.cluster_labels is None or result.pvalue_adjusted is None:
        raise ValueError("this result has no clusters; they come from adjust=cluster_mass(...) or cluster_extent(...)")
    inside = np.flatnonzero(result.cluster_labels)
    labels = result.cluster_labels.take(inside) - 1
    heights = result.standardized.take(inside)
    sizes = np.bincount(labels)
    peaks = inside[np.lexsort((-abs(heights), labels))[sizes.cumsum() - sizes]]
    return {
        "size": sizes,
        "mass": np.bincount(labels, heights).astype(float),
        "peak": result.standardized.take(peaks),
        "pvalue": result.pvalue_adjusted.take(peaks),
        "peak_at": [place_of(peak, result.cluster_labels.shape) for peak in peaks.tolist()],
    }


def place_of(outcome: int, shape: tuple[int, ...]) -> int | tuple[int, ...]:
    """The index of the outcome with this number in C order."""
    return int(outcome) if len(shape) == 1 else tuple(map(int, np.unravel_index(outcome, shape)))


def unmasked(mask: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """With the last axis laid out on the mask, and NaN outside it."""
    if mask is None:
        return values
    full = np.full((*values.shape[:-1], *mask.shape), np.nan)
    full[..., mask] = values
    return full
