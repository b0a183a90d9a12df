"""Each resample's largest enhanced value, and how often it is as large as each observed one."""

from dataclasses import dataclass

import numpy as np

from gpuperm.backends.arrays import Array
from gpuperm.backends.maps import Graph
from gpuperm.backends.plain import in_parts
from gpuperm.engine.accumulators.accumulator import Accumulator, Scores
from gpuperm.engine.accumulators.maxima import record
from gpuperm.engine.common_scale import CommonScale
from gpuperm.maps import Enhancement

SHARED_OUT = 2**20
"""Threads that share a batch take about this many scores at a time."""


@dataclass(frozen=True, eq=False)
class MapMaxima(Accumulator[tuple[Array, list[Array]]]):
    """Its state is the `beyond` and the `maxima` of `MaximumTotals`."""

    enhancement: Enhancement
    graph: Graph
    scale: CommonScale
    """Its scaling gives the heights, and its thresholds are of enhanced values."""
    may_be_undefined: bool
    """Whether scores can be NaN, which makes a resample infinitely extreme."""

    needs_all_outcomes = True

    def add(self, so_far: tuple[Array, list[Array]] | None, scores: Scores) -> tuple[Array, list[Array]]:
        backend = scores.backend
        xp = backend.xp
        scaling = backend.constant(self.scale.scaling)
        beyond, kept = so_far or (xp.zeros(scaling.shape), [])

        def largest(rows: slice) -> Array:
            return self.enhancement.largest(backend, scores.values[rows], scaling, self.graph)

        parts = [slice(None)] if scores.spread is map else in_parts(len(scores.resamples), len(self.graph), SHARED_OUT)
        extremes = xp.concatenate(list(scores.spread(largest, parts)), axis=1)
        if self.may_be_undefined:
            undefined = xp.isnan(scores.values) & (scaling[1] != 0)
            extremes = xp.where(undefined.view(np.uint8).max(axis=1) > 0, np.inf, extremes)
        record(self.scale, scores, extremes, beyond, kept)
        return beyond, kept

    def merge(self, earlier: tuple[Array, list[Array]], later: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        return earlier[0] + later[0], earlier[1] + later[1]

    def finish(self, state: tuple[Array, list[Array]] | None) -> tuple[np.ndarray, np.ndarray]:
        assert state is not None
        beyond, kept = state
        return beyond, np.concatenate(kept)
