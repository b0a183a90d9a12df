"""What the tests on distances share."""

from collections.abc import Callable
from typing import Any

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.relabellings import Relabellings
from gpuperm.arrangements.scheme import Scheme
from gpuperm.arrangements.selections import relabellings
from gpuperm.backends import Backend
from gpuperm.inputs import grouping
from gpuperm.inputs.columns import Column
from gpuperm.inputs.matrices import read_points
from gpuperm.pipeline.options import Options
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.results.fields import Description
from gpuperm.statistics.distances import Distances
from gpuperm.statistics.statistic import Statistic


def prepared(scheme: Scheme, prepare: Callable[[Backend], Statistic], size: int, work_per_value: float) -> PreparedTest:
    """A test on matrices of `size` rows."""
    return PreparedTest(scheme, lambda columns, backend: prepare(backend), size=size**2, work_per_value=work_per_value)


def measured(backend: Backend, points: Column, metric: str) -> Distances:
    if points.square:
        return Distances.given(backend, points.values, points.name)
    return Distances.between(backend, points.matrix, metric, points.name)


def read_grouped(options: Options, data: Any, groups: Any, metric: str) -> Rows:
    return Rows.of(options, read_points(data, "data", metric), grouping.read(groups))


def grouped(
    rows: Rows, title: str, studentized: bool = False
) -> tuple[Column, Relabellings | ClusterLabels, Description]:
    """The points by position, and the scheme that relabels them."""
    codes = grouping.ordered(rows.columns[1]).values
    description = rows.described(title, "the data do not depend on the group", f"{codes.max() + 1} groups")
    if trading := rows.cluster_labels("groups", codes, always=studentized):
        return rows.columns[0], trading, description
    moves = rows.permutations(groups=codes)
    order = moves.layout.order
    return rows.columns[0].take(order), relabellings(moves, codes[order]), description
