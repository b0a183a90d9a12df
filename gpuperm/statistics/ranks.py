"""Ranks, in which values that differ only by rounding are tied."""

from dataclasses import dataclass

import numpy as np

from gpuperm.statistics.sample import Sample


@dataclass(frozen=True)
class Ranking:
    """Every array is (columns, rows)."""

    order: np.ndarray
    values: np.ndarray
    """Ascending."""
    opens: np.ndarray
    """Whether each of the ascending values starts a run of ties."""

    @classmethod
    def of(cls, sample: Sample) -> "Ranking":
        sample = sample.on_host()
        order = np.argsort(sample.values.T, axis=1)
        values, error = (np.take_along_axis(a.T, order, axis=1) for a in (sample.values, sample.error))
        opens = np.ones(values.shape, dtype=bool)
        opens[:, 1:] = values[:, 1:] != values[:, :-1]
        if not error.any():
            return cls(order, values, opens)

        # Users also pass what they have computed, so allow for a thousand roundings in float64.
        finite = np.nan_to_num(values / 2, posinf=0, neginf=0)
        computed = np.minimum(2.0**-42 * np.abs(finite), 2.0**-41 * np.ptp(finite, axis=1, keepdims=True))
        slack = np.where(error > 0, np.maximum(error, computed), 0)
        merged = opens.copy()
        merged[:, 1:] &= values[:, 1:] >= values[:, :-1] + (slack[:, 1:] + slack[:, :-1])
        if (merged != opens).any():
            # Data as dense as their rounding would chain into runs that no one typed value explains.
            first = np.take_along_axis(values, _run_starts(merged), axis=1)
            chained = (values > first + 4 * slack.max(axis=1, keepdims=True)).any(axis=1, keepdims=True)
            opens = np.where(chained, opens, merged)
        return cls(order, values, opens)

    @property
    def closes(self) -> np.ndarray:
        return np.roll(self.opens, -1, axis=1)

    def tied_values(self) -> np.ndarray:
        """The ascending values, with each run made exactly equal."""
        return np.take_along_axis(self.values, _run_starts(self.opens), axis=1)

    def mid_ranks(self) -> Sample:
        size = self.order.shape[1]
        last = size - 1 - _run_starts(self.closes[:, ::-1])[:, ::-1]
        ranks = self._by_row((_run_starts(self.opens) + last) / 2 + 1).T
        return Sample(np.ascontiguousarray(ranks), np.zeros(ranks.shape))

    def dense_ranks(self) -> np.ndarray:
        """(columns, rows), from 0."""
        return self._by_row(self.opens.cumsum(axis=1) - 1)

    def _by_row(self, ascending: np.ndarray) -> np.ndarray:
        result = np.empty_like(ascending)
        np.put_along_axis(result, self.order, ascending, axis=1)
        return result


def mid_ranks(sample: Sample) -> Sample:
    return Ranking.of(sample).mid_ranks()


def _run_starts(opens: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(opens * np.arange(opens.shape[1]), axis=1)
