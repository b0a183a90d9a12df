"""What a finished run knows, before it is put into words."""

from dataclasses import dataclass

import numpy as np

from gpuperm.engine import adjustment
from gpuperm.engine.calibration import Calibration
from gpuperm.engine.common_scale import CommonScale
from gpuperm.engine.job import Job
from gpuperm.engine.observed_map import ObservedMap
from gpuperm.engine.significance import Significance


@dataclass(frozen=True)
class Family:
    """Many outcomes that are adjusted together."""

    method: str
    scale: CommonScale
    adjusted: np.ndarray
    maxima: np.ndarray | None = None
    """Of the first resamples, unless outcomes dropped out."""
    map: ObservedMap | None = None
    mask: np.ndarray | None = None

    @classmethod
    def by_fdr(cls, scale: CommonScale, raw: np.ndarray) -> "Family":
        return cls("fdr-bh", scale, adjustment.benjamini_hochberg(raw, scale.live))


@dataclass(frozen=True)
class Stopped:
    """How far each outcome ran, under a rule that stops it at `wanted` extreme resamples."""

    used: np.ndarray
    wanted: int
    n_bounded: int
    """The outcomes that have only an upper bound for their p-value."""


@dataclass(frozen=True)
class Counted:
    """What a finished run knows, as scores."""

    job: Job
    calibration: Calibration
    found: Significance
    kept: np.ndarray
    keeps_all: bool
    family: Family | None
    backend: str
    stopped: Stopped | None = None

    def reported(self, scores: np.ndarray) -> np.ndarray:
        """Scores, with the outcomes along the last axis, on the scale that users see."""
        values = np.empty(scores.shape)
        for tile in self.job.tiles if scores.size else ():
            values[..., tile.columns] = tile.statistic.reported(scores[..., tile.columns])
        return values
