"""Statistics that declare their form: these sums, then this formula.

A back end can then sum, finish and tally in one pass. A formula is written once, on NumPy's ufuncs
and arithmetic alone, so that it serves arrays, compiled loops and kernels alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpuperm.arrangements.flips import Flipped
from gpuperm.arrangements.permutations import Permuted, Weighting
from gpuperm.arrangements.relabellings import Relabelled
from gpuperm.arrangements.scheme import Scheme
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, ArrayModule, module_of, to_host
from gpuperm.backends.cpu import Cpu
from gpuperm.backends.unfinished import Formula, Subsets, Unfinished, as_summed


@dataclass(frozen=True)
class Form:
    """Scores that are ``formula(*sums, *constants)``."""

    sums: Callable[[Any], Array]
    """From a batch to its [term, resample, outcome] sums."""
    formula: Formula
    totals: np.ndarray
    """[total, outcome]: what no resample changes."""
    derive: Callable[[np.ndarray], np.ndarray] | None = None
    """From the totals to the formula's constants, if those differ."""
    degrees: tuple[int, ...] = ()
    """Of each sum and then each total, as a polynomial in the data. An interval can then shift them at will."""
    unit: np.ndarray | float = 1.0
    """What each outcome's data were divided by."""

    @classmethod
    def of(
        cls,
        sums: Callable[[Any], Array],
        formula: Formula = as_summed,
        *totals: np.ndarray | float,
        derive: Callable[[np.ndarray], np.ndarray] | None = None,
        degrees: tuple[int, ...] = (),
        unit: np.ndarray | float = 1.0,
    ) -> "Form":
        """The totals may be numbers, or arrays with an entry for each outcome."""
        table = np.empty((len(totals), max(map(np.size, totals), default=0)))
        for row, total in zip(table, totals, strict=True):
            row[:] = total
        return cls(sums, formula, table, derive, degrees, unit)

    @cached_property
    def constants(self) -> np.ndarray:
        return self.derive(self.totals) if self.derive else self.totals

    @property
    def polynomials(self) -> tuple[int, int]:
        """Given the degrees: the number of sums, and how many shifts of the data determine them all."""
        return len(self.degrees) - len(self.totals), max(self.degrees) + 1

    def observed_terms(self, scheme: Scheme, xp: ArrayModule) -> list[np.ndarray]:
        """The formula's arguments for the data as they are, on the host."""
        backend = Cpu() if xp is np else Backend(xp)
        with backend.briefly():  # or the data would wait in its cache for the garbage collector
            sums = self.sums(scheme.batch(backend, None))
        return [*to_host(sums)[:, 0], *self.constants]

    def unfinished(self, batch: Any) -> Unfinished:
        constants = batch.backend.constant(self.constants) if len(self.constants) else self.constants
        subsets = self.sums.subsets(batch) if isinstance(self.sums, _SideBySide) else None
        return Unfinished(partial(self.sums, batch), self.formula, constants, subsets)

    def __call__(self, batch: Any) -> Array:
        return batch.backend.finish(self.unfinished(batch))


class _SideBySide:
    """Terms of (positions, outcomes) values, laid side by side so that one pass sums them all."""

    def __init__(self, *terms: Array) -> None:
        self.n_terms = len(terms)
        self.values = terms[0] if len(terms) == 1 else module_of(terms[0]).concatenate(terms, axis=1)

    def subsets(self, batch: Relabelled | Flipped) -> Subsets | None:
        is_one_outcome = self.values.shape[1] == self.n_terms
        return batch.subsets(batch.backend.constant(self.values)) if is_one_outcome else None

    def by_term(self, sums: Array) -> Array:
        return sums.reshape(len(sums), self.n_terms, -1).swapaxes(0, 1)


class FirstGroupSums(_SideBySide):
    """Each term's sum over the rows that are given the first label."""

    def __call__(self, batch: Relabelled) -> Array:
        return self.by_term(batch.leading_sums(self.values)[0])


class SignedSums(_SideBySide):
    """Each term's sum, with the units' signs flipped."""

    def __call__(self, batch: Flipped) -> Array:
        return self.by_term(batch.signed_sums(self.values))


@dataclass(frozen=True)
class WeightedSums:
    """Sums of values that are permuted, or flipped, against fixed weights."""

    weightings: Sequence[Weighting]

    def __call__(self, batch: Permuted | Flipped) -> Array:
        return batch.weighted_sums(self.weightings)
