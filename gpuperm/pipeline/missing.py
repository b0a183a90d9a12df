"""Many outcomes, each with its own complete rows. Outcomes that lack the same rows are tested together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from gpuperm.arrangements.scheme import Cost
from gpuperm.arrangements.sharing import RESTRICTING, Keys, Share, Shared, Sharing
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array
from gpuperm.engine.accumulators.accumulator import Columns
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.running import run_test
from gpuperm.results.fields import Description
from gpuperm.results.result import Result
from gpuperm.statistics.form import Form
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.ties import Rounding

Built: TypeAlias = tuple[PreparedTest, Description]
Part: TypeAlias = Callable[[np.ndarray, np.ndarray], Built]
"""From some rows and some outcomes to their test."""


def run_on_rows(
    options: Options,
    rows: Rows,
    build: Callable[[Rows], Built],
    n_outcome_arguments: int = 1,
    whole: Built | None = None,
) -> Result:
    """The outcomes are the first arguments of the rows. `whole` is ``build(rows)``, if that is at hand."""
    outcomes = rows.columns[:n_outcome_arguments]
    gaps = None
    if any(column.patchy for column in outcomes):
        gaps = np.logical_or.reduce([column.gaps() for column in outcomes])

    def part(own_rows: np.ndarray, columns: np.ndarray) -> Built:
        return build(rows.part(own_rows, columns, n_outcome_arguments))

    return run_by_outcome(options, whole or build(rows), gaps, part)


def run_by_outcome(options: Options, whole: Built, gaps: np.ndarray | None, part: Part) -> Result:
    """`whole` is the test as if nothing were missing, and `gaps` says which (rows, outcomes) are."""
    test, description = whole
    if gaps is None or not gaps.any():
        return run_test(options, test, description)
    # The most complete outcomes come first, since the first tile speaks for all.
    lost = gaps.sum(axis=0)
    described = np.c_[lost.astype(">u4")[:, None].view(np.uint8), np.packbits(gaps.T, axis=1)]
    patterns, kinds = np.unique(np.ascontiguousarray(described).view(f"V{described.shape[1]}"), return_inverse=True)
    keys = Keys.of(test.scheme, test.clusters)
    parts = _Parts(gaps, kinds.ravel(), keys, part)
    work = test.work_per_value + RESTRICTING.nanoseconds * len(patterns) / test.width
    shared = replace(test, scheme=Sharing(keys), prepare=parts.prepare, kinds=parts.kinds, work_per_value=work)
    lost = lost.reshape(test.shape)
    return run_test(
        options, shared, replace(description, n_rows=len(gaps) - lost, n_dropped=description.n_dropped + lost)
    )


@dataclass
class _Parts:
    """Prepares outcomes of one kind on their own rows."""

    gaps: np.ndarray
    kinds: np.ndarray
    keys: Keys | None
    part: Part

    def prepare(self, columns: Columns, backend: Backend) -> Statistic:
        outcomes = np.arange(len(self.kinds))[columns]
        try:
            return self._on_own_rows(outcomes, backend)
        except ValueError as error:
            return self._untestable(len(outcomes), f"outcomes with too few complete rows have p = NaN ({error})")

    def _on_own_rows(self, outcomes: np.ndarray, backend: Backend) -> Statistic:
        rows = np.flatnonzero(~self.gaps[:, outcomes[0]])
        if not len(rows):
            raise ValueError("an outcome has no complete row")
        test, _ = self.part(rows, outcomes)
        statistic = test.prepare(slice(None), backend)
        share = Share(test.scheme, Keys.of(test.scheme, test.clusters), self.keys, rows)
        score = statistic.score
        if isinstance(score, Form):
            score = replace(score, sums=partial(_of_share, score.sums, share))
        else:
            score = partial(_of_share, score, share)
        return replace(statistic, score=score, cost=statistic.cost + test.scheme.cost + RESTRICTING * len(rows))

    @cached_property
    def _example(self) -> Statistic:
        """Of the most complete outcome that can be tested. If none can, the error is that of the most complete."""
        errors = []
        for outcome in np.unique(self.kinds, return_index=True)[1]:
            try:
                return self._on_own_rows(np.array([outcome]), Backend())
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    def _untestable(self, width: int, note: str) -> Statistic:
        estimate = None if self._example.estimate is None else np.full(width, np.nan)
        score = partial(_undefined, width)
        example = self._example
        return Statistic(
            example.name, score, example.null, Rounding(), Cost(1, 8), spread=0, estimate=estimate, note=note
        )


def _of_share(score: Callable[[object], Array], share: Share, batch: Shared) -> Array:
    return score(share.batch(batch))


def _undefined(width: int, batch: Shared) -> Array:
    return batch.backend.xp.full((getattr(batch.source, "count", 1), width), np.nan)
