"""p-values adjusted for many outcomes. Outcomes that cannot vary take no part."""

from typing import Literal, TypeAlias

import numpy as np

from gpuperm.engine.common_scale import CommonScale
from gpuperm.engine.tails import proportion
from gpuperm.maps import Enhancement

Method: TypeAlias = Literal["max-t", "step-down", "fdr-bh", "max"]
Adjust: TypeAlias = Method | Enhancement


def by_maxima(
    scale: CommonScale, beyond: np.ndarray, stepwise: np.ndarray | None, total: int, exact: bool
) -> np.ndarray:
    """From the counts of `MaximumTotals`."""
    counts = beyond[list(scale.sides)].min(axis=0)
    if stepwise is not None:
        order = scale.least_extreme_first()[::-1]
        counts[order] = np.minimum(counts[order], np.maximum.accumulate(stepwise[order]))
    return np.where(scale.live, np.minimum(len(scale.sides) * proportion(counts, total, exact), 1), 1)


def benjamini_hochberg(raw: np.ndarray, is_live: np.ndarray) -> np.ndarray:
    live = np.flatnonzero(is_live)
    order = live[np.argsort(-raw[live])]
    found = np.ones(len(raw))
    found[order] = np.minimum.accumulate(raw[order] * len(live) / np.arange(len(live), 0, -1))
    return np.maximum(found, raw)  # against rounding, and to keep NaN


def holm(raw: np.ndarray) -> np.ndarray:
    order = np.argsort(raw)
    found = np.empty(len(raw))
    found[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(found, 1)
