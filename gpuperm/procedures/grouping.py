"""Group labels, as every test of groups reads them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuperm.inputs import containers
from gpuperm.inputs.columns import Column


def ordered(groups: Column, order: Any = None) -> Column:
    """At least two groups, numbered as `order` lists them."""
    assert groups.levels is not None
    if len(groups.levels) < 2:
        raise ValueError(f"{groups.name} must hold at least two groups, but holds only {groups.levels[0]!r}")
    if order is None:
        return groups
    given = containers.as_array(order, "order").tolist()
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
