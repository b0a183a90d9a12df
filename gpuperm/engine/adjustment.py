"""p-values adjusted for many outcomes. Outcomes that cannot vary take no part."""

from typing import Literal, TypeAlias

import numpy as np

from gpuperm.engine.tails import Tails
from gpuperm.engine.tally import MaxRule

Adjust: TypeAlias = Literal["max-t", "step-down", "fdr-bh"]


def max_rule(
    tails: Tails, observed: np.ndarray, tolerance: np.ndarray, centre: np.ndarray, spread: np.ndarray, stepwise: bool
) -> MaxRule:
    factor = np.divide(-1 if tails.alternative == "less" else 1, spread, out=np.zeros_like(spread), where=spread > 0)
    fold, live = tails.alternative == "two-sided", spread > 0
    extremes = np.where(live, observed - centre, 0) * factor
    extremes = np.abs(extremes) if fold else extremes
    # Outcomes can tie with each other, and their scales carry rounding of their own.
    slack = tolerance * np.abs(factor) + 1e-13 * np.nan_to_num(np.abs(extremes), posinf=0)
    return MaxRule(np.array([centre, factor]), fold, np.where(live, extremes - slack, -np.inf), stepwise)


def adjusted(method: Adjust, raw: np.ndarray, against_maxima: np.ndarray, rule: MaxRule) -> np.ndarray:
    live = np.flatnonzero(rule.scaling[1])
    result = np.where(np.isnan(raw), np.nan, 1.0)
    if method == "fdr-bh":
        order = live[np.argsort(-raw[live])]
        result[order] = np.minimum.accumulate(raw[order] * len(live) / np.arange(len(live), 0, -1))
    elif method == "step-down":  # Westfall and Young 1993
        order = least_extreme_first(rule)[::-1]
        order = order[rule.scaling[1, order] != 0]
        result[order] = np.maximum.accumulate(against_maxima[order])
    else:
        result[live] = against_maxima[live]
    return np.maximum(result, raw)


def least_extreme_first(rule: MaxRule) -> np.ndarray:
    return np.argsort(rule.thresholds, kind="stable")
