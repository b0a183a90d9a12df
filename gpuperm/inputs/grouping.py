"""Group labels, as every test of groups reads them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.inputs import containers, frames
from gpuperm.inputs.columns import Column
from gpuperm.inputs.labels import amount_in, read_labels


def read(groups: Any, order: Any = None, *, numbered: bool = False) -> Column:
    """Refuses a measurement, unless its values are declared. `numbered`: whole numbers are always labels."""
    if isinstance(groups, Column):  # from `pairwise`, which has read it already
        return groups
    declared = order is not None or frames.is_categorical(frames.lone_column(groups))
    column = read_labels(groups, "groups", declared=declared)
    assert column.levels is not None
    singles = int((np.bincount(column.values[column.values >= 0]) == 1).sum())
    if declared or len(column.levels) < 4 or 2 * singles <= len(column.levels):
        return column
    amounts = [amount_in(level) for level in column.levels]
    if None in amounts or (numbered and all(str(level).removesuffix(".0").isdigit() for level in column.levels)):
        return column
    raise ValueError(
        f"groups looks like a measurement: {singles} of its {len(column.levels)} values occur only once. Test it "
        "with correlation_test, regression_test or independence_test, or pass a categorical if these are labels."
    )


def ordered(groups: Column, order: Any = None) -> Column:
    """At least two groups, numbered as `order` lists them."""
    assert groups.levels is not None
    if len(groups.levels) < 2:
        raise ValueError(f"{groups.name} must hold at least two groups, but holds only {groups.levels[0]!r}")
    if order is None:
        return groups
    given = containers.as_array(order, "order").tolist()
    given = list(map(frames.tidied, given)) if isinstance(given, list) else given
    if not isinstance(given, list) or len(given) != len(groups.levels) or set(given) != set(groups.levels):
        raise ValueError(f"order must list each of the groups once: {_listed(groups)}. It is {given!r}")
    place = {level: code for code, level in enumerate(given)}
    codes = np.array([place[level] for level in groups.levels])[groups.values]
    return replace(groups, values=codes, levels=given)


def contrast(groups: Column) -> str:
    assert groups.levels is not None
    return " - ".join(map(str, groups.levels)) if len(groups.levels) == 2 else f"{len(groups.levels)} groups"


def _listed(groups: Column) -> str:
    assert groups.levels is not None
    return ", ".join(map(repr, groups.levels[:10])) + (", ..." if len(groups.levels) > 10 else "")
