"""Results as a few lines of plain text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gpuperm.results.tests import Result

LISTED = 5
"""Of many outcomes, the summary lists this many."""


def block(title: str, lines: Iterable[str]) -> str:
    return "\n  ".join([title, *lines])


def number(value: Any) -> str:
    if np.ndim(value) == 0:
        return f"{value:.6g}"
    return np.array2string(np.asarray(value), precision=4, threshold=8, edgeitems=2, separator=", ")


def run(count: int, kind: str, backend: str, seed: int | None) -> str:
    return f"{count:,} {kind}, {backend} back end" + ("" if seed is None else f", seed {seed}")


def of_test(result: "Result", details: list[str]) -> str:
    about = result.about
    findings = _one_outcome(result) if np.ndim(result.pvalue) == 0 else _many_outcomes(result)
    kind = "arrangements (exact)" if result.exact else "random resamples"
    return block(
        about.title,
        [
            f"null hypothesis: {about.hypothesis}",
            *findings,
            *details,
            f"design: {about.design}",
            run(result.n_resamples, kind, result.backend, result.seed),
            *(f"note: {note}" for note in about.notes),
        ],
    )


def statistic_name(result: "Result") -> str:
    return result.about.statistic + (f" ({result.about.contrast})" if result.about.contrast else "")


def pvalue(result: "Result", values: Any) -> str:
    """The first of the values. The least that random resamples can give means that none was as extreme."""
    value = np.ravel(values)[0]
    if result.exact:
        return f"p = {value:.3g}"
    least = (2 if result.two_sided == "doubled" else 1) / (result.n_resamples + 1)
    relation = "<" if value < min(least * 1.001, 1) else "="
    return f"p {relation} {np.format_float_positional(value, 3, fractional=False, trim='-')}"


def discoveries(result: "Result") -> str:
    assert result.pvalue_adjusted is not None
    adjusted = result.pvalue_adjusted
    return f"{(adjusted <= 0.05).sum():,} of {adjusted.size:,} outcomes have adjusted p <= 0.05 ({result.adjust})"


def _tail(result: "Result") -> str:
    return result.alternative + (f", {result.two_sided}" if result.two_sided else "")


def _interval(result: "Result") -> list[str]:
    if result.confidence_interval is None or result.confidence_level is None:
        return []
    low, high = map(number, result.confidence_interval)
    return [f"{100 * result.confidence_level:g}% confidence interval: {low} to {high}"]


def _one_outcome(result: "Result") -> list[str]:
    lines = [f"{statistic_name(result)}: {number(result.statistic)}"]
    if result.estimate is not None and number(result.estimate) != number(result.statistic):
        lines.append(f"estimate: {number(result.estimate)}")
    lines += [*_interval(result), f"{pvalue(result, result.pvalue)} ({_tail(result)})"]
    if not result.exact:
        low, high = result.pvalue_mc_interval()
        lines[-1] += f"; 95% Monte Carlo interval {low:.3g} to {high:.3g}"
    shifted = f", from a null mean of {result.null_mean:.4g}" if result.about.shows_null_mean else ""
    return [*lines, f"z = {result.zscore:.2f}{shifted}"]


def _many_outcomes(result: "Result") -> list[str]:
    statistic, raw = np.ravel(result.statistic), np.ravel(result.pvalue)
    adjusted = None if result.pvalue_adjusted is None else result.pvalue_adjusted.ravel()
    lines = [f"{raw.size:,} outcomes, unadjusted" if adjusted is None else discoveries(result)]
    lines.append(f"{statistic_name(result)}, {_tail(result)}:")
    for i in np.lexsort((-np.abs(np.ravel(result.zscore)), raw, raw if adjusted is None else adjusted))[:LISTED]:
        name = f"column {i}" if result.about.names is None else result.about.names[i]
        lead = "" if adjusted is None else f"adjusted {pvalue(result, adjusted[i])}, raw "
        shifted = f" (null mean {np.ravel(result.null_mean)[i]:.4g})" if result.about.shows_null_mean else ""
        lines.append(f"  {name}: {lead}{pvalue(result, raw[i])}, statistic {number(statistic[i])}{shifted}")
    return lines + _interval(result) + [f"  and {raw.size - LISTED:,} more: see to_frame()"] * (raw.size > LISTED)
