"""Designs as users write them."""

from typing import Any, Literal

import numpy as np

from gpuperm.designs.design import Design
from gpuperm.designs.trees import TreeDesign
from gpuperm.inputs import checks, columns, containers
from gpuperm.inputs.labels import read_labels
from gpuperm.inputs.matching import match
from gpuperm.inputs.numbers import read_numbers
from gpuperm.layouts.partition import Partition
from gpuperm.limits import MAX_DEPTH, require_at_most


def strata(labels: Any) -> Design:
    """Rows move only within their stratum.

    Parameters
    ----------
    labels : array-like
        Each row's stratum. Several columns give their combinations.

    Returns
    -------
    Design

    Examples
    --------
    >>> gp.strata(["north", "south", "north", "south", "south"]).count()
    12
    """
    sets, index = combinations_of(labels, "labels")
    return TreeDesign("strata", _pinned(sets.codes)[:, None], index)


def clusters(labels: Any, strata: Any = None, within: bool = False) -> Design:
    """Whole clusters trade places, keeping their row order.

    Only clusters of one size can trade their rows, but "studentized" needs no such match. Clusters of any
    size trade groups, or an x, that are constant in each, and otherwise flip the signs of their residuals.
    In `paired_test` a cluster's signs flip together, and `bootstrap` draws it whole.

    Parameters
    ----------
    labels : array-like
        Each row's cluster. Several columns give their combinations.
    strata : array-like, optional
        Each row's stratum. Clusters move only within theirs.
    within : bool
        Also shuffle the rows inside each cluster.

    Returns
    -------
    Design

    Examples
    --------
    >>> gp.clusters(list("aabbcc")).count(), gp.clusters(list("aabbcc"), within=True).count()
    (6, 48)
    """
    inner = _label_columns(labels, "labels")
    parts = match(inner + ([] if strata is None else _label_columns(strata, "strata")), "forbid")
    cluster = _combinations(parts[: len(inner)])
    stratum = np.zeros_like(cluster.codes) if strata is None else _combinations(parts[len(inner) :]).codes
    if not cluster.is_constant(stratum):
        raise ValueError(
            "labels has a cluster that lies in more than one of the strata. If cluster labels "
            "start again in each stratum, pass both columns as labels."
        )
    levels = [_pinned(stratum), cluster.codes]
    if not checks.flag(within, "within"):
        levels.append(_pinned(np.arange(len(stratum))))
    return TreeDesign("clusters", np.stack(levels, axis=1), next((p.index for p in parts if p.index is not None), None))


def blocks(tree: Any, convention: Literal["hyppo", "palm"] | None = None) -> Design:
    """A tree of exchangeability blocks, in the form of hyppo's ``perm_blocks`` or of PALM's block file.

    Sibling blocks of the same shape trade places, and their children then match by ascending
    label. Rows that share every label shuffle.

    Parameters
    ----------
    tree : array-like of int, (rows,) or (rows, levels)
        One column per level, from the top down.
    convention : {"hyppo", "palm"}, optional
        Under "hyppo", a negative label pins its block among its siblings, though its contents
        still move. Under "palm", a negative label keeps a block's children in their places, and
        a single column means that rows move within blocks. The default is "hyppo", but a tree
        whose first column has one label throughout looks like PALM's, and must name its convention.

    Returns
    -------
    Design

    Examples
    --------
    >>> gp.blocks([[1, -1], [1, -2], [2, -1], [2, -2]]).count()
    2
    """
    checks.choice(convention, "convention", (None, "hyppo", "palm"))
    (column,) = match([read_numbers(tree, "tree", max_ndim=2).on_host()], "forbid")
    values = column.matrix
    require_at_most(values.shape[1], MAX_DEPTH, "the depth of tree")
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        raise ValueError("tree must hold integers")
    if convention is None and values.shape[1] > 1 and (values[:, 0] == values[0, 0]).all():
        raise ValueError(
            "tree has one label throughout its first column, as PALM's block files do, and PALM and hyppo read "
            "such a tree differently. Pass convention='palm' or convention='hyppo'."
        )
    if convention == "palm":
        return TreeDesign("blocks", _from_palm(values), column.index)
    ranks = np.stack([np.unique(level, return_inverse=True)[1] for level in values.T], axis=1)
    return TreeDesign("blocks", ranks - len(values) * (values < 0), column.index)


def _from_palm(tree: np.ndarray) -> np.ndarray:
    """Moves each sign down to the children that it governs. The rows are the last level's children."""
    size, depth = tree.shape
    negative = (tree < 0) & (depth > 1)
    ranks = np.stack([np.unique(np.abs(level), return_inverse=True)[1] for level in tree.T], axis=1)
    labels = np.c_[2 * ranks + (tree < 0), np.arange(size) * negative[:, -1]]
    labels -= 2 * size * np.c_[np.ones(size, dtype=bool), negative]
    return labels if negative[:, -1].any() else labels[:, :-1]


def combinations_of(labels: Any, name: str) -> tuple[Partition, Any]:
    """A set for each combination of one or more columns of labels, and their pandas index if they have one."""
    parts = match(_label_columns(labels, name), "forbid")
    return _combinations(parts), parts[0].index


def _label_columns(data: Any, name: str) -> list[columns.Column]:
    return [read_labels(*column) for column in containers.split(data, name)]


def _combinations(parts: list[columns.Column]) -> Partition:
    return Partition.by(*(part.values for part in parts))


def _pinned(codes: np.ndarray) -> np.ndarray:
    return codes - codes.max() - 1
