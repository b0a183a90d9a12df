"""Strata, clusters and blocks, which are all trees of labels."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gpuperm.arrangements.shuffles import Shuffles
from gpuperm.designs.design import Design
from gpuperm.layouts import tree
from gpuperm.layouts.layout import SortLayout, describe_count
from gpuperm.layouts.partition import Partition

_WHY_NOTHING_MOVES = {
    "strata": "every stratum has one row",
    "clusters": "no two clusters of a stratum have the same size",
    "blocks": "no two blocks that may move have the same shape",
}


@dataclass(frozen=True, eq=False)
class TreeDesign(Design):
    """A design in which sibling blocks of one shape trade places."""

    kind: Literal["strata", "clusters", "blocks"]
    labels: np.ndarray
    """The design as `blocks` would take it."""
    index: Any = None

    def __len__(self) -> int:
        return len(self.labels)

    def scheme(self) -> Shuffles:
        return Shuffles(self.layout)

    def take(self, rows: np.ndarray) -> "TreeDesign":
        return replace(self, labels=self.labels[rows], index=None)

    @cached_property
    def _tree(self) -> tuple[np.ndarray, list[tree.Level]]:
        return tree.grow(self.labels)

    @cached_property
    def layout(self) -> SortLayout:
        if self.kind == "strata":
            return SortLayout.stratified(Partition.by(self.labels[:, 0]))
        return tree.lay_out(*self._tree)

    @cached_property
    def units(self) -> tuple[Partition, Partition]:
        """A unit is the outermost block that is not pinned, or else a single row."""
        labels = np.c_[self.labels, np.arange(len(self))]
        while self.kind == "blocks" and labels.shape[1] > 1 and (labels[:, 0] == labels[0, 0]).all():
            labels = labels[:, 1:]  # a level with a single block only names the root
        depth = (labels >= 0).argmax(axis=1)[:, None]
        levels = np.arange(depth.max() + 1)
        labels = labels[:, levels]
        units = Partition.by(*np.where(levels <= depth, labels, -1).T, depth[:, 0])
        return units, Partition.by(*np.where(levels < depth, labels, 0)[units.first].T)

    @property
    def has_clusters(self) -> bool:
        return self.kind == "clusters"

    @property
    def keeps_rows_in_clusters(self) -> bool:
        return self.has_clusters and bool((self.labels[:, -1] < 0).all())

    @cached_property
    def trading_units(self) -> tuple[Partition, Partition] | None:
        if self.kind == "strata" or len(self.units[0]) == len(self):
            return None
        if self.has_clusters:
            return self.units
        units, _ = self.units
        return units, Partition.by(self.layout.strata.codes[self.layout.position_of[units.first]])

    def check_movement(self) -> None:
        if self.layout.segments.largest < 2 <= len(self):
            raise ValueError(f"design lets no row move: {_WHY_NOTHING_MOVES[self.kind]}")
        if self.has_clusters and (stranded := self._tree[1][1].stranded.sum()):
            message = f"{stranded} of the design's clusters cannot move, since only clusters of one size trade places"
            warnings.warn(message, stacklevel=4)

    def advice(self, fixed: str) -> str:
        if self.kind == "strata":
            return f"If {fixed} was given to whole subjects or sites, use clusters() in place of strata()."
        if self.kind == "blocks":
            return super().advice(fixed)
        clusters, strata = self.units
        causes = [f"If {fixed} varies within clusters, use strata() on them, or within=True."]
        if len(strata) > 1:
            causes.append(f"If {fixed} was given to whole strata, those are the clusters.")
        if np.ptp(clusters.sizes):
            causes.append("Only clusters of one size can trade their rows.")
        return " ".join(causes)

    @property
    def headline(self) -> str:
        if self.kind == "strata":
            return sized(self.layout.segments.sizes, "stratum", "strata")
        if self.kind == "blocks":
            return f"blocks, {_counted(self.labels.shape[1], 'level')} deep"
        units, strata = self.units
        return sized(units.sizes, "cluster") + (f" in {len(strata)} strata" if len(strata) > 1 else "")

    def __repr__(self) -> str:
        lines = [f"Design of {_counted(len(self), 'row')}: {self.headline}"]
        if self.kind == "strata":
            lines.append("rows move only within their stratum")
        else:
            *upper, rows = self._tree[1]
            if self.kind == "clusters":
                lines.append(f"clusters: {_movement(upper[1])}")
                rows = upper[2] if len(upper) > 2 else rows
            else:
                for depth, level in enumerate(upper, start=1):
                    lines.append(f"level {depth}, {sized(level.sizes, 'block')}: {_movement(level)}")
            lines.append(f"rows: {_movement(rows)}" if rows.moves.any() else "rows: keep their order")
        lines.append(f"{describe_count(self.layout.log_count())} row permutations")
        return "\n  ".join(lines)


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def sized(sizes: np.ndarray, one: str, many: str = "") -> str:
    smallest = "" if sizes.min() == sizes.max() else f"{sizes.min():,} to "
    return f"{_counted(len(sizes), one, many)} of {smallest}{_counted(sizes.max(), 'row')}"


def _movement(level: tree.Level) -> str:
    counts = {
        f"trade places, in {_counted((level.sets.sizes > 1).sum(), 'set')}": level.moves,
        "pinned": level.pinned,
        "with no sibling of the same shape": ~(level.moves | level.pinned),
    }
    return "; ".join(f"{which.sum():,} {what}" for what, which in counts.items() if which.any())
