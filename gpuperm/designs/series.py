"""Rows in time order, whose neighbours are alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gpuperm.arrangements.cycles import Cycles
from gpuperm.designs.design import Design
from gpuperm.designs.reading import combinations_of
from gpuperm.designs.trees import sized
from gpuperm.docstrings import documented
from gpuperm.inputs import checks
from gpuperm.layouts.layout import describe_count
from gpuperm.layouts.partition import Partition
from gpuperm.limits import MAX_ROWS


@documented
def series(n_or_labels: Any, block: int | None = None) -> Design:
    """Rows in time order. Tests shift each series cyclically, and `bootstrap` draws circular blocks of it.

    Parameters
    ----------
    n_or_labels : int or array-like
        The number of rows of one series, or each row's series. Their rows may be interleaved.
    block : int, optional
        The rows in a block, which should outlast the autocorrelation. By default `bootstrap` estimates
        it from the data. `paired_test` needs it, and flips the signs of whole blocks.

    Returns
    -------
    Design

    References
    ----------
    %(Politis 2004)s

    Examples
    --------
    >>> gp.series(96).count(), gp.series(list("aaabbbb")).count()
    (96, 12)
    """
    if isinstance(n_or_labels, Integral | float):
        sets, index = Partition.whole(checks.whole(n_or_labels, "n_or_labels", MAX_ROWS)), None
    else:
        sets, index = combinations_of(n_or_labels, "n_or_labels")
    if block is not None and 2 * checks.whole(block, "block") > sets.sizes.max():
        raise ValueError(f"block is {block}, but the longest series has {sets.sizes.max()} rows, and needs two blocks")
    return SeriesDesign(sets, None if block is None else int(block), index)


@dataclass(frozen=True, eq=False, repr=False)
class SeriesDesign(Design):
    """Time runs in the order of the data's rows."""

    sets: Partition
    block: int | None
    index: Any = None

    def __len__(self) -> int:
        return len(self.sets.codes)

    def scheme(self) -> Cycles:
        return Cycles(self.sets)

    def take(self, rows: np.ndarray) -> "SeriesDesign":
        return replace(self, sets=Partition.by(self.sets.codes[rows]), index=None)

    @cached_property
    def units(self) -> tuple[Partition, Partition]:
        """Consecutive blocks."""
        if self.block is None:
            raise ValueError(
                "signs cannot be shifted in time, so whole blocks of them flip. Give their length, which should "
                "outlast the autocorrelation: series(..., block=)."
            )
        times = self.sets.places - self.sets.segments.bounds[self.sets.codes]
        blocks = Partition.by(self.sets.codes, times // self.block)
        return blocks, Partition.by(self.sets.codes[blocks.first])

    def check_movement(self) -> None:
        if self.sets.sizes.max() < 2 <= len(self):
            raise ValueError("design lets no row move: every series has one row. For one series, pass its length.")

    def check_times(self, times: np.ndarray) -> None:
        dated = self.sets.order[times[self.sets.order] != np.iinfo(np.int64).min]  # which stands for NaT
        steps = np.diff(times[dated])[np.diff(self.sets.codes[dated]) == 0]
        if (steps < 0).any() and (steps > 0).any():
            raise ValueError(
                "series() takes time to run in row order, but the dates in the data's index do not. "
                "Sort the rows by date, or if there are several series, give series() their labels."
            )

    def advice(self, fixed: str) -> str:
        return f"If {fixed} was given to whole series, use clusters() in place of series()."

    @property
    def headline(self) -> str:
        return sized(self.sets.sizes, "series", "series")

    def __repr__(self) -> str:
        blocks = "" if self.block is None else f", in blocks of {self.block:,}"
        shifts = describe_count(self.scheme().log_count())
        return f"Design of {len(self):,} rows: {self.headline}{blocks}\n  {shifts} cyclic shifts"
