"""Results as a few lines of plain text."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuperm.layouts.layout import describe_count
from gpuperm.results import clusters
from gpuperm.results.fields import ResultFields

LISTED = 5
"""Of many outcomes, the summary lists this many."""


def block(title: str, lines: Iterable[str]) -> str:
    return "\n  ".join([title, *lines])


def number(value: Any) -> str:
    if np.ndim(value) == 0:
        return f"{value:.6g}"
    return np.array2string(np.asarray(value), precision=4, threshold=8, edgeitems=2, separator=", ")


def run(count: int, kind: str, backend: str, seed: int | None) -> str:
    written = f"{count:,}" if count < 10**15 else describe_count(math.log(count))
    return f"{written} {kind}, {backend} back end" + ("" if seed is None else f", seed {seed}")


def rows(used: Any, dropped: Any = 0) -> str:
    def span(counts: Any) -> str:
        least = np.min(counts)
        return f"{least:,}" if least == np.max(counts) else f"{least:,} to {np.max(counts):,}"

    by_outcome = " for each outcome" * bool(np.ptp(used))
    return f"rows: {span(used)}{by_outcome}" + f", after dropping {span(dropped)} with missing values" * bool(
        np.any(dropped)
    )


def of_test(result: ResultFields, details: list[str]) -> str:
    description = result.description
    findings = _one_outcome(result) if np.ndim(result.pvalue) == 0 else _many_outcomes(result)
    kind = "arrangements (exact)" if result.exact else "random resamples"
    return block(
        description.title,
        [
            f"null hypothesis: {description.hypothesis}",
            *findings,
            *details,
            rows(description.n_rows, description.n_dropped),
            f"design: {description.design}",
            "up to " * isinstance(result.n_used, np.ndarray)
            + run(result.n_resamples, kind, result.backend, result.seed),
            *(f"note: {note}" for note in description.notes),
        ],
    )


def statistic_name(result: ResultFields) -> str:
    return result.description.statistic + (f" ({result.description.contrast})" if result.description.contrast else "")


def pvalue(result: ResultFields, values: Any) -> str:
    """The first of the values. The least that random resamples can give means that none was as extreme."""
    value = np.ravel(values)[0]
    if result.exact or np.isnan(value):
        return f"p = {value:.3g}"
    least = (2 if result.two_sided == "doubled" else 1) / (result.n_resamples + 1)
    relation = "<" if value < min(least * 1.001, 1) else "="
    return f"p {relation} {np.format_float_positional(value, 3, fractional=False, trim='-')}"


def discoveries(result: ResultFields, level: float = 0.05) -> str:
    assert result.pvalue_adjusted is not None
    adjusted = result.pvalue_adjusted
    found = (adjusted <= level).sum()
    return f"{found:,} of {adjusted.size:,} outcomes have adjusted p <= {level:g} ({result.adjust})"


def _tail(result: ResultFields) -> str:
    return result.alternative + (f", {result.two_sided}" if result.two_sided else "")


def _interval(result: ResultFields) -> list[str]:
    if result.confidence_interval is None or result.confidence_level is None:
        return []
    low, high = map(number, result.confidence_interval)
    return [f"{100 * result.confidence_level:g}% confidence interval: {low} to {high}"]


def _one_outcome(result: ResultFields) -> list[str]:
    lines = [f"{statistic_name(result)}: {number(result.statistic)}"]
    if result.estimate is not None and number(result.estimate) != number(result.statistic):
        lines.append(f"estimate: {number(result.estimate)}")
    lines += [*_interval(result), f"{pvalue(result, result.pvalue)} ({_tail(result)})"]
    if not result.exact:
        low, high = result.pvalue_mc_interval()
        lines[-1] += f"; 95% Monte Carlo interval {low:.3g} to {high:.3g}"
    if result.pvalue_adjusted is not None:
        lines.append(f"adjusted p = {result.pvalue_adjusted:.3g} ({result.adjust})")
    shifted = f", from a null mean of {result.null_mean:.4g}" if result.description.shows_null_mean else ""
    return [*lines, f"z = {result.zscore:.2f}{shifted}"]


def _many_outcomes(result: ResultFields) -> list[str]:
    statistic = np.ravel(result.statistic)
    raw = np.ravel(result.pvalue)
    adjusted = None if result.pvalue_adjusted is None else result.pvalue_adjusted.ravel()
    lines = [f"{raw.size:,} outcomes, unadjusted" if adjusted is None else discoveries(result)]
    lines.append(f"{statistic_name(result)}, {_tail(result)}:")
    if result.cluster_labels is not None:
        return lines + _clusters(result)
    for i in np.lexsort((-np.abs(np.ravel(result.zscore)), raw, raw if adjusted is None else adjusted))[:LISTED]:
        name = _name_of(result, i)
        lead = "" if adjusted is None else f"adjusted {pvalue(result, adjusted[i])}, raw "
        shifted = f" (null mean {np.ravel(result.null_mean)[i]:.4g})" if result.description.shows_null_mean else ""
        lines.append(f"  {name}: {lead}{pvalue(result, raw[i])}, statistic {number(statistic[i])}{shifted}")
    return lines + _interval(result) + [f"  and {raw.size - LISTED:,} more: see to_frame()"] * (raw.size > LISTED)


def _name_of(result: ResultFields, outcome: int) -> Any:
    if result.description.names is not None:
        return result.description.names[outcome]
    shape = result.pvalue.shape
    return f"{'column' if len(shape) == 1 else 'outcome'} {clusters.place_of(outcome, shape)}"


def _clusters(result: ResultFields) -> list[str]:
    rows = list(zip(*clusters.table(result).values(), strict=True))
    lines = [
        f"  cluster {label}: {pvalue(result, p)}, size {size:,}, mass {mass:.4g}, peak {peak:.3g} at {place}"
        for label, (size, mass, peak, p, place) in enumerate(rows[:LISTED], start=1)
    ]
    if len(rows) > LISTED:
        lines.append(f"  and {len(rows) - LISTED:,} more: see cluster_table()")
    highest = np.fmax.reduce(abs(result.standardized), axis=None)
    return lines or [f"  no outcome is beyond the threshold; the most extreme standardized value is {highest:.3g}"]
