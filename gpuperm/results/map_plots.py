"""A map of one or two axes, with its significant part outlined."""

from typing import TYPE_CHECKING

import numpy as np

from gpuperm.results.plots import BARS, GUIDES, MARKS, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LABEL = "standardized value"


def draw(values: np.ndarray, significant: np.ndarray, title: str, ax: "Axes | None") -> "Axes":
    if values.squeeze().ndim > 2:
        raise ValueError(f"plot_map draws outcomes along one or two axes, but these have shape {values.shape}")
    values = np.atleast_1d(values.squeeze())
    significant = significant.reshape(values.shape)
    reach = abs(values[np.isfinite(values)]).max(initial=0) or 1
    ax = axes(ax)
    (_line if values.ndim == 1 else _image)(values.clip(-reach, reach), significant, reach, ax)
    ax.set_title(title, parse_math=False, fontsize="medium")
    return ax


def _line(values: np.ndarray, significant: np.ndarray, reach: float, ax: "Axes") -> None:
    ax.axhline(0, color=GUIDES, linewidth=0.8)
    ax.plot(values, color=BARS)
    edges = np.flatnonzero(np.diff(significant, prepend=False, append=False)) - 0.5
    for start, stop in edges.reshape(-1, 2):
        ax.axvspan(start, stop, facecolor=(MARKS, 0.12), edgecolor=MARKS)
    ax.set(xlabel="outcome", ylabel=LABEL)


def _image(values: np.ndarray, significant: np.ndarray, reach: float, ax: "Axes") -> None:
    from matplotlib.collections import LineCollection

    is_signed = (values < 0).any()
    colours = "RdBu_r" if is_signed else "Reds"
    image = ax.imshow(values, colours, vmin=-reach * is_signed, vmax=reach, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=LABEL)

    # The cells' own edges, since a contour would cut their corners.
    tops = np.argwhere(np.diff(significant, axis=0, prepend=False, append=False))[:, ::-1] - 0.5
    lefts = np.argwhere(np.diff(significant, axis=1, prepend=False, append=False))[:, ::-1] - 0.5
    edges = [*np.stack([tops, np.add(tops, [1, 0])], axis=1), *np.stack([lefts, np.add(lefts, [0, 1])], axis=1)]
    ax.add_collection(LineCollection(edges, colors="black", linewidths=1.2, capstyle="projecting"), autolim=False)
    ax.set(xlabel="second axis", ylabel="first axis")
