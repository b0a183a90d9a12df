"""A call's arguments and its design, in one row order and complete."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.permutations import Permutations
from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.designs import Design
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matching import match
from gpuperm.layouts.layout import Layout, SortLayout
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.options import Options
from gpuperm.results.fields import Description

CLUSTER_MEANS = "clusters differ in size, so the test is of cluster means"
FLIPPED_CLUSTERS = "each cluster's residuals flip their signs, since {} can differ within a cluster"
MANY_CLUSTERS = 20
"""With this many, allowing for an effect that differs between blocks costs little, even if they cannot trade."""


@dataclass(frozen=True)
class Rows:
    """The rows that a test uses."""

    columns: list[Column]
    design: Design | None
    dropped: int = 0
    whole: "Rows | None" = None
    """If these are the complete rows of only some outcomes, the rows of them all."""

    @classmethod
    def of(cls, options: Options, *given: Column) -> "Rows":
        design = options.design
        if design is None:
            matched = match(given, options.nan_policy)
            return cls(matched, None, len(given[0]) - len(matched[0]))
        own_rows = np.arange(len(design))
        own = [Column("design", own_rows, index=design.index), *_dates(given)]
        matched = match([*given, *own], options.nan_policy)
        kept, *dates = matched[len(given) :]
        dropped = len(design) - len(kept)
        if not np.array_equal(kept.values, own_rows):
            design = design.take(kept.values)
        if dates:
            design.check_times(dates[0].values)
        return cls(matched[: len(given)], design, dropped)

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def headline(self) -> str:
        return "free permutation" if self.design is None else self.design.headline

    def take(self, rows: np.ndarray) -> "Rows":
        design = None if self.design is None else self.design.take(rows)
        return replace(self, columns=[column.take(rows) for column in self.columns], design=design)

    def part(self, rows: np.ndarray, outcomes: np.ndarray, n_outcome_arguments: int) -> "Rows":
        """These rows, and these columns of the first arguments."""
        columns = [
            (column.of_columns(outcomes) if i < n_outcome_arguments else column).take(rows)
            for i, column in enumerate(self.columns)
        ]
        design = self.design if self.design is None or len(rows) == len(self) else self.design.take(rows)
        return Rows(columns, design, whole=self)

    def described(self, title: str, hypothesis: str, contrast: str = "", **more: Any) -> Description:
        return Description(title, hypothesis, self.headline, len(self), self.dropped, contrast, **more)

    def permutations(self, **must_change: np.ndarray | None) -> Permutations:
        """The design's scheme. It is refused if it never changes one of these arguments, given by name."""
        if self.design is None:
            return Shuffles.free(len(self))
        scheme = self.design.scheme()
        self.design.check_movement()
        for name, values in must_change.items():
            self.require_change(scheme.layout, name, values)
        return scheme

    def require_change(self, layout: Layout, name: str, values: np.ndarray | None) -> None:
        if values is None or self.design is None:
            return
        if layout.orbits.is_constant(values[layout.order]) and (values != values[0]).any():
            raise ValueError(
                f"design never changes {name}, which is constant among the rows that may trade places. "
                + self.design.advice(name)
            )

    def advice(self, fixed: str) -> str:
        return "" if self.design is None else self.design.advice(fixed)

    def unequal_clusters(self, values: np.ndarray) -> tuple[Partition, Shuffles] | None:
        """If clusters differ in size and these values are constant in each: the clusters, and their permutations."""
        if self.design is None or not self.design.has_clusters:
            return None
        clusters, strata = self.design.units
        if np.ptp(clusters.sizes) and clusters.is_constant(values):
            return clusters, Shuffles(SortLayout.stratified(strata))
        return None

    def group_moves(self, codes: np.ndarray) -> tuple[Permutations, np.ndarray, Partition | None]:
        """How groups trade places, and the groups of what trades: rows, or else the means of these unequal clusters."""
        unequal = self.unequal_clusters(codes)
        if unequal is None:
            return self.permutations(groups=codes), codes, None
        clusters, moves = unequal
        self.require_change(moves.layout, "groups", codes[clusters.first])
        return moves, codes[clusters.first], clusters

    def cluster_labels(self, name: str, values: np.ndarray, *, always: bool = False) -> ClusterLabels | None:
        """If these values are constant in each cluster, the scheme in which clusters trade them.

        Unless it is wanted `always`, that is only where clusters of unequal size could not trade their rows.
        """
        units = None if self.design is None else self.design.trading_units
        if self.design is None or units is None:
            return None
        clusters, strata = units
        if not clusters.is_constant(values) or (values == values[0]).all():
            return None
        if not always and (not self.design.has_clusters or strata.is_constant(clusters.sizes)):
            return None
        codes = np.unique(values[clusters.first], axis=0, return_inverse=True)[1].ravel()
        moves = Shuffles(SortLayout.stratified(strata))
        self.require_change(moves.layout, name, codes)
        return ClusterLabels(clusters, moves, codes[clusters.codes])

    def row_labels(self, name: str, values: np.ndarray) -> ClusterLabels:
        """The scheme in which single rows trade these (rows, columns) values, as the design allows."""
        codes = np.unique(values, axis=0, return_inverse=True)[1].ravel()
        return ClusterLabels(Partition(np.arange(len(self))), self.permutations(**{name: codes}), codes)

    def needs_flips(self, values: np.ndarray) -> bool:
        """Whether these vary within clusters, where trading clusters would match rows by their mere order."""
        design = self.design
        return design is not None and design.keeps_rows_in_clusters and not design.units[0].is_constant(values)

    def flips(self) -> Flips:
        return Flips(Partition(np.arange(len(self))) if self.design is None else self.design.units[0])

    def correlated(self, layout: Layout) -> Partition | None:
        """The design's clusters, by position, if they are a sample of clusters and can estimate a variance."""
        found = None if self.design is None else self.design.trading_units
        if found is None:
            return None
        units, sets = found
        is_sample = len(units) > max(len(sets), 2) or len(units) >= MANY_CLUSTERS
        return Partition(units.codes[layout.order]) if is_sample else None


def _dates(columns: Sequence[Column]) -> list[Column]:
    """The first pandas index among them as whole numbers, if it holds dates, periods or durations."""
    index: Any = next((column.index for column in columns if column.index is not None), None)
    return [Column("dates", index.asi8, index=index)] if hasattr(index, "asi8") else []
