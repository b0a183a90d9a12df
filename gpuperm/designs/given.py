"""The user's own permutations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuperm.arrangements.listed import Listed
from gpuperm.designs.design import Design
from gpuperm.docstrings import documented
from gpuperm.inputs.numbers import read_numbers


@documented
def given(permutations: Any) -> Design:
    """Your own permutations of the rows, such as the spins of a brain map.

    All B of them are used, whatever `n_resamples` is, and p is (b + 1) / (B + 1). The data as observed
    are that one more, so leave the identity out.

    Parameters
    ----------
    permutations : array-like of int, (resamples, rows)
        In resample b, row i of the data is replaced by row ``permutations[b, i]``, counting from 0.

    Returns
    -------
    Design

    References
    ----------
    %(Phipson 2010)s

    Examples
    --------
    >>> design = gp.given([[1, 2, 3, 0], [2, 3, 0, 1], [3, 0, 1, 2]])
    >>> gp.correlation_test([1, 2, 3, 4], [2, 3, 5, 9], design=design, alternative="greater").pvalue
    0.25
    """
    matrix = read_numbers(permutations, "permutations", max_ndim=2).on_host().values
    if matrix.ndim != 2:
        raise ValueError(f"permutations must be (resamples, rows), but has shape {matrix.shape}")
    faulty = ~_are_permutations(matrix)
    if not faulty.any():
        return GivenDesign(matrix.astype(np.int32, order="C"))
    if _are_permutations(matrix.T).all():
        advice = "Its columns do, so transpose it."
    elif _are_permutations(matrix - 1.0).all():
        advice = "It counts from 1, so subtract 1."
    else:
        advice = "For spins, use a method that assigns the regions one to one."
    raise ValueError(
        f"each row of permutations must list 0 to {matrix.shape[1] - 1} once, "
        f"but row {faulty.argmax()} does not. {advice}"
    )


def _are_permutations(matrix: np.ndarray) -> np.ndarray:
    return np.asarray((np.sort(matrix, axis=1) == np.arange(matrix.shape[1])).all(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class GivenDesign(Design):
    """Nothing is assumed of its permutations."""

    permutations: np.ndarray

    def __len__(self) -> int:
        return int(self.permutations.shape[1])

    def scheme(self) -> Listed:
        return Listed(self.permutations)

    def count(self) -> int:
        return len(self.permutations)

    @property
    def n_listed(self) -> int:
        return len(self.permutations)

    @property
    def headline(self) -> str:
        return f"{len(self.permutations):,} given permutations"

    def __repr__(self) -> str:
        return f"Design of {len(self):,} rows: {self.headline}"
