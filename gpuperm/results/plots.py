"""Plots. Matplotlib is imported on first use, and users' labels are never read as mathematics."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuperm.inputs.numbers import read_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BARS = "#7fa8c9"
TAILS = "#e08a7e"
MARKS = "#c0392b"
GUIDES = "#555555"


def axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("plots need Matplotlib: install gpuperm's 'plot' extra, or matplotlib") from None
    new = pyplot.subplots(layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    return new


def histogram(
    values: np.ndarray,
    marks: Mapping[str, Sequence[float]],
    label: str,
    title: str,
    ax: "Axes | None",
    *,
    tails: Sequence[float] = (-np.inf, np.inf),
    counted: str = "resamples",
) -> "Axes":
    """The `tails` are the values up to the first, and those from the second on."""
    ax = axes(ax)
    values = values[np.isfinite(values)]
    if len(values):
        is_extreme = (values <= tails[0]) | (values >= tails[1])
        parts = [values[is_extreme], values[~is_extreme]]
        weights = [np.full(len(part), 1 / len(values)) for part in parts]
        ax.hist(parts, bins=_edges(values).tolist(), weights=weights, color=[TAILS, BARS], stacked=True)
    for (name, places), style in zip(marks.items(), ("-", "--"), strict=False):
        for i, place in enumerate(places):
            ax.axvline(place, color=MARKS, linestyle=style, label=None if i else name)
    ax.margins(y=0.2)  # room for the legend
    _shade(tails, ax)
    ax.set_xlabel(label, parse_math=False)
    ax.set_ylabel(f"share of {counted}")
    ax.set_title(title, parse_math=False, fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax


def _shade(tails: Sequence[float], ax: "Axes") -> None:
    """Out to the edges of the axes, so that a tail shows even if no resample fell in it."""
    left, right = ax.get_xlim()
    lower, upper = tails
    spans = [(start, stop) for start, stop in ((left, min(lower, right)), (max(upper, left), right)) if start < stop]
    for i, span in enumerate(spans):
        label = None if i else "counted"
        ax.fill_between(
            span, 0, 1, transform=ax.get_xaxis_transform(), color=TAILS, alpha=0.2, lw=0, zorder=0, label=label
        )
    ax.set_xlim(left, right)


def effects(by_group: Mapping[Any, np.ndarray], ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    names = sorted(by_group, key=lambda name: by_group[name][0])
    rows = np.arange(len(names))
    for values, label, colour in zip(
        np.array([by_group[n] for n in names]).T, ("intercept", "slope"), (BARS, MARKS), strict=False
    ):
        ax.plot(values, rows, "o", color=colour, label=label)
    ax.axvline(0, color=GUIDES, linewidth=0.8)
    ax.set_yticks(rows, [str(name) for name in names], parse_math=False)
    ax.set_xlabel("departure from the fixed effect")
    ax.legend(frameon=False)
    return ax


def bars(
    places: np.ndarray, shares: np.ndarray, low: np.ndarray, high: np.ndarray, label: str | None, ax: "Axes | None"
) -> "Axes":
    """Proportions with their intervals, joined by a line if the places are numbers or times."""
    ax = axes(ax)
    ordered = places.dtype.kind in "iufM"
    if not ordered:
        ax.set_xticks(range(len(places)), [str(place) for place in places], parse_math=False)
        places = np.arange(len(places))
    order = places.argsort()
    errors = np.maximum([shares - low, high - shares], 0)
    ax.errorbar(places[order], shares[order], errors[:, order], fmt="o-" if ordered else "o", capsize=3, label=label)
    ax.set_ylabel("proportion")
    if label:
        for text in ax.legend(frameon=False).get_texts():
            text.set_parse_math(False)
    return ax


def plot_calibration(pvalues: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw p-values from simulated null data against the uniform that a valid test gives.

    The error bars span the central 95% of the binomial count that each bin then has.
    """
    from scipy.stats import binom

    values = read_numbers(pvalues, "pvalues").on_host().values
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError("pvalues must lie between 0 and 1, and not be NaN")
    ax = axes(ax)
    n_bins = 10 if len(values) < 1000 else 20
    # Bins hold their right edge, since p-values such as 0.1 are common and mean "at most".
    counts = np.bincount(np.maximum(np.ceil(values * n_bins - 1e-9).astype(int) - 1, 0), minlength=n_bins)
    centres = (np.arange(n_bins) + 0.5) / n_bins
    expected = len(values) / n_bins
    errors = np.abs(np.array(binom.interval(0.95, len(values), 1 / n_bins)) - expected)
    ax.bar(centres, counts, width=0.94 / n_bins, color=BARS)
    ax.axhline(expected, color=GUIDES, linewidth=0.8)
    ax.errorbar(
        centres, np.full(n_bins, expected), errors[:, None], fmt="none", ecolor=GUIDES, capsize=2, label="uniform, 95%"
    )
    ax.set(xlabel="p-value", ylabel="data sets", xlim=(0, 1), ylim=(0, 1.2 * max(counts.max(), expected + errors[1])))
    ax.legend(frameon=False, loc="upper center")
    return ax


def _edges(values: np.ndarray) -> np.ndarray:
    """About 50 bins, each with equally many of the values that a discrete statistic can take."""
    low = values.min()
    span = np.ptp(values)
    gaps = np.diff(np.unique(values))
    if not span > 1e-12 * abs(low):
        return low + np.array([-0.5, 0.5]) * max(abs(low) / 100, 1)
    step = max(gaps[gaps > 1e-9 * span].min(), span / 1e4)
    width = step * np.ceil(span / step / 50)
    return low - step / 2 + width * np.arange(np.ceil((span + step) / width) + 1)
