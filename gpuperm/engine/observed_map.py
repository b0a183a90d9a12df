"""The map as observed: its enhanced values, its clusters, and what a resample must reach to be as extreme."""

from dataclasses import dataclass, replace

import numpy as np

from gpuperm.backends.maps import HIGHEST, Graph
from gpuperm.engine.calibration import Calibration
from gpuperm.engine.common_scale import DOWN, UP, CommonScale
from gpuperm.engine.job import Job
from gpuperm.maps.enhancements import ClusterForming, Enhancement
from gpuperm.statistics.ties import EPSILON, WIDEST


@dataclass(frozen=True, eq=False)
class ObservedMap:
    """Outcomes that take no part have a height of 0, and so do those on a side that is not tested."""

    enhanced: np.ndarray
    labels: np.ndarray | None
    """Of clusters: 0 outside them, and 1 for the most extreme."""
    scale: CommonScale
    """With the thresholds of the enhanced values."""

    @classmethod
    def of(
        cls, enhancement: Enhancement, graph: Graph, job: Job, calibration: Calibration, scale: CommonScale
    ) -> "ObservedMap":
        heights = np.nan_to_num(scale.observed).clip(-HIGHEST, HIGHEST)
        slack = calibration.tolerance * scale.scaling[1]
        heights[abs(heights) <= slack] = 0
        if not scale.is_absolute and len(scale.sides) == 1:
            heights = heights.clip(min=0) if scale.sides == (UP,) else heights.clip(max=0)
        sizes = abs(heights)
        is_infinite = (sizes > 0) & (np.isinf(scale.observed) | np.isinf(job.values(calibration.observed)))
        enhanced = enhancement.enhanced(np.where(is_infinite, np.copysign(np.inf, heights), heights), graph)
        clusters = enhancement.clusters(heights, graph)

        # A tie must count although each height may be off by its tolerance, and has lost its last bits to the sort.
        share = (np.bincount(clusters, slack) / np.bincount(clusters, sizes).clip(min=1e-300))[clusters]
        share = share.clip(max=WIDEST) + EPSILON * (graph.index_mask + 2**12)
        levels = abs(enhanced)
        if np.isinf(levels).any():  # a perfect fit scores only very high in a resample, and any one of them ties
            levels[np.isinf(levels)] = enhancement.alone(sizes[is_infinite].min())
        levels = np.where(enhanced == 0, -np.inf, levels * (1 - share) ** enhancement.degree)
        thresholds = np.array([levels, levels])
        if not scale.is_absolute:
            thresholds[UP, heights < 0] = -np.inf
            thresholds[DOWN, heights > 0] = -np.inf

        labels = _numbered(clusters, enhanced, sizes) if isinstance(enhancement, ClusterForming) else None
        return cls(enhanced, labels, replace(scale, thresholds=thresholds))


def _numbered(clusters: np.ndarray, enhanced: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """By enhanced value, and among equals by mass."""
    values = np.zeros(clusters.max() + 1)
    values[clusters] = abs(enhanced)
    order = np.lexsort((-np.bincount(clusters, sizes), -values))
    return np.where(enhanced == 0, 0, order.argsort()[clusters] + 1)
