"""What is kept of the null: counts, moments and maxima, which merge, and a bounded run of scores."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, module_of, on_device, to_host

Columns: TypeAlias = slice | np.ndarray

KEPT_MAXIMA = 10**6


@dataclass(frozen=True)
class MaxRule:
    """Compares each outcome with the most extreme of several, on their common scale."""

    scaling: np.ndarray
    """(2, outcomes): each one's centre and factor."""
    fold: bool
    thresholds: np.ndarray
    stepwise: bool
    """Compare an outcome only with itself and those scored before it, which must be the less extreme."""


@dataclass(frozen=True)
class Rule:
    """What to tally."""

    width: int
    limits: np.ndarray | None = None
    """(3, outcomes): where the lower and upper tails begin, and the origin of the moments."""
    keep: int = 0
    """How many of the first resamples to keep whole."""
    maximum: MaxRule | None = None


@dataclass
class Tally:
    totals: Array
    """(5, outcomes): lower tail, upper tail, sum, sum of squares, and maxima at least as extreme.

    Float64 counts exactly up to 2**53, far past the limit on resamples.
    """
    backends: set[str]
    kept: list[Array] = field(default_factory=list)
    maxima: list[Array] = field(default_factory=list)

    @classmethod
    def empty(cls, rule: Rule, backend: Backend) -> "Tally":
        return cls(backend.xp.zeros((5, rule.width if rule.limits is not None else 0)), {backend.name})

    def add(self, rule: Rule, backend: Backend, batch: range, tiles: Iterable[tuple[Columns, Array]]) -> None:
        """Takes in the scores of a batch of resamples, a tile of outcomes at a time."""
        xp, constant, maxima = backend.xp, backend.constant, None
        kept = xp.empty((len(range(batch.start, min(batch.stop, rule.keep))), rule.width))
        for columns, scores in tiles:
            columns = columns if isinstance(columns, slice) else constant(columns)
            if len(kept):
                kept[:, columns] = scores[: len(kept)]
            if rule.limits is not None:
                self.totals[:4, columns] += backend.tail_sums(scores, constant(rule.limits)[:, columns])
            if rule.maximum:
                maxima = self._add_maxima(rule.maximum, backend, columns, scores, maxima)
        if len(kept):
            self.kept.append(kept)
        if rule.maximum and maxima is not None:
            if not rule.maximum.stepwise:
                self.totals[4] += len(batch) - xp.searchsorted(xp.sort(maxima), constant(rule.maximum.thresholds))
            if batch.start < KEPT_MAXIMA:
                self.maxima.append(maxima[: KEPT_MAXIMA - batch.start].copy())

    def _add_maxima(self, rule: MaxRule, backend: Backend, columns: Array, scores: Array, so_far: Array) -> Array:
        xp, scaling = backend.xp, backend.constant(rule.scaling)[:, columns]
        if not rule.stepwise:
            maxima = backend.row_maxima(scores, scaling, rule.fold)
            return maxima if so_far is None else xp.maximum(maxima, so_far)
        running = backend.extremes(scores, scaling, rule.fold)
        if so_far is not None:
            running[:, 0] = xp.maximum(running[:, 0], so_far)
        running = backend.running_maxima(running)
        self.totals[4, columns] += len(scores) - (running < backend.constant(rule.thresholds)[columns]).sum(axis=0)
        return running[:, -1]

    @property
    def backend(self) -> str:
        """Such as "cuda+numpy", where workers differ."""
        return "+".join(sorted(self.backends))

    def on_host(self) -> "Tally":
        def fetched(parts: list[Array]) -> list[Array]:
            return [to_host(module_of(parts[0]).concatenate(parts))] if parts and on_device(parts[0]) else parts

        return Tally(to_host(self.totals), self.backends, fetched(self.kept), fetched(self.maxima))

    def merge(self, later: "Tally") -> None:
        self.totals += later.totals
        self.backends |= later.backends
        self.kept += later.kept
        self.maxima += later.maxima
