"""The p-value rule: which resamples are at least as extreme, and what their number means."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from gpuperm.statistics.statistic import Null

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]
TwoSided: TypeAlias = Literal["absolute", "doubled"]


@dataclass(frozen=True)
class Tails:
    """Which tails count, and how two of them combine."""

    alternative: Alternative
    two_sided: TwoSided | None

    @classmethod
    def of(cls, null: Null, alternative: Alternative, two_sided: TwoSided | None) -> "Tails":
        if alternative != "two-sided":
            return cls(alternative, None)
        if two_sided is None and null == "upper":
            return cls("greater", None)
        return cls(alternative, two_sided or ("absolute" if null == "centred" else "doubled"))

    @property
    def multiplier(self) -> int:
        return 2 if self.two_sided == "doubled" else 1

    def limits(self, observed: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the lower and the upper tail begin."""
        if self.two_sided == "absolute":
            return tolerance - np.abs(observed), np.abs(observed) - tolerance
        return observed + tolerance, observed - tolerance

    def count(self, lower: np.ndarray, upper: np.ndarray, total: int | np.ndarray) -> np.ndarray:
        """The resamples at least as extreme, from the numbers in each tail."""
        if self.two_sided is None:
            return upper if self.alternative == "greater" else lower
        return np.asarray(
            np.minimum(lower + upper, total) if self.two_sided == "absolute" else np.minimum(lower, upper)
        )

    def sides(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Whether `count` takes in the lower tail, and the upper."""
        if self.two_sided == "doubled":
            return np.array([lower < upper, lower >= upper])
        return np.array([[self.alternative != "greater"], [self.alternative != "less"]]).repeat(len(lower), axis=1)

    def pvalue(self, count: np.ndarray, total: int, exact: bool) -> np.ndarray:
        return np.minimum(self.multiplier * proportion(count, total, exact), 1)


def proportion(count: np.ndarray, total: int | np.ndarray, exact: bool) -> np.ndarray:
    """The data as observed always count: among all arrangements, or beside the random ones."""
    return np.maximum(count, 1) / total if exact else (count + 1) / (total + 1)
