"""Three classic data sets, from Hand et al. (1994), *A Handbook of Small Data Sets*."""

from importlib.resources import files

import numpy as np


def rats() -> tuple[np.ndarray, np.ndarray]:
    """Lifespans in days of rats on a restricted diet, and of rats that ate freely."""
    table = _read("rats")
    return table["lifespan"][table["diet"] == "restricted"], table["lifespan"][table["diet"] == "free"]


def murder_rates() -> tuple[np.ndarray, np.ndarray]:
    """Murder rates in 30 cities of the southern United States, in 1960 and in 1970."""
    table = _read("murder_rates")
    return table["rate_1960"], table["rate_1970"]


def height_pulse() -> tuple[np.ndarray, np.ndarray]:
    """Heights in centimetres of 50 hospital patients, and their resting pulses."""
    table = _read("height_pulse")
    return table["height"], table["pulse"]


def _read(name: str) -> np.ndarray:
    lines = (files("gpuperm") / "data" / f"{name}.csv").read_text().splitlines()
    return np.genfromtxt(lines, delimiter=",", names=True, dtype=None)
