"""Several tests of one data set: a model's terms, or each pair of groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuperm.results import summary
from gpuperm.results.result import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Table(Mapping[Any, Result]):
    """A `Result` for each term, as in ``table["a:b"]``, or for each pair, as in ``table["a", "b"]``."""

    title: str
    results: dict[Any, Result]
    aliases: dict[Any, Any] = field(default_factory=dict)
    """Other ways to write the keys. Those that are text are `bare`."""
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Result:
        known = key if key in self.results else self.aliases.get(bare(key) if isinstance(key, str) else key)
        if known is None:
            raise KeyError(f"{key!r} is not in the table, which has {', '.join(map(repr, self))}")
        return self.results[known]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each term or pair. With many outcomes, it has those for each outcome."""
        import pandas as pd

        names = ["first", "second"] if self._is_of_pairs else ["term"]
        if self._has_many_outcomes:
            parts = {key: result.to_frame().assign(**_freedom(result)) for key, result in self.items()}
            return pd.concat(parts, names=names)
        rows = pd.DataFrame(map(_row, self.values()), index=pd.Index(list(self)))
        return rows.rename_axis(names)

    @property
    def _is_of_pairs(self) -> bool:
        return isinstance(next(iter(self)), tuple)

    @property
    def _has_many_outcomes(self) -> bool:
        return np.ndim(next(iter(self.values())).pvalue) > 0

    def __repr__(self) -> str:
        first = next(iter(self.values()))
        if self._has_many_outcomes:
            cells = [[_name(key), summary.discoveries(result)] for key, result in self.items()]
        else:
            cells = [["", *(first.description.statistic if name == "statistic" else name for name in _row(first))]]
            cells += [[_name(key), *(f"{value:.4g}" for value in _row(own).values())] for key, own in self.items()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join([name.ljust(widths[0]), *map(str.rjust, others, widths[1:])]) for name, *others in cells]

        counts = [result.n_resamples for result in self.values()]
        kind = "resamples" + ", or all arrangements" * any(result.exact for result in self.values())
        owners: dict[str, list[str]] = {}
        for key, result in self.items():
            for note in result.description.notes:
                owners.setdefault(note, []).append(_name(key))
        notes = [note if len(own) == len(self) else f"{_some(own)}: {note}" for note, own in owners.items()]
        shared = [summary.rows(first.n_rows, first.description.n_dropped), f"design: {first.description.design}"]
        return summary.block(
            self.title,
            [
                *lines,
                *([] if self._is_of_pairs else shared),
                "up to " * (len(set(counts)) > 1) + summary.run(max(counts), kind, first.backend, first.seed),
                *(f"note: {note}" for note in (*self.notes, *notes)),
            ],
        )


def bare(term: str) -> str:
    """Without the spaces and backticks that formulaic adds or drops."""
    return term.replace("`", "").replace(" ", "")


def _name(key: Any) -> str:
    return " - ".join(map(str, key)) if isinstance(key, tuple) else key


def _some(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def _freedom(result: Result) -> dict[str, int]:
    return dict(zip(("df", "df_residual"), result.description.freedom or (), strict=False))


def _row(result: Result) -> dict[str, float]:
    found = {name: getattr(result, name, None) for name in ("r_squared", "statistic", "pvalue", "pvalue_adjusted")}
    found |= result.confidence_interval._asdict() if result.confidence_interval else {}
    return _freedom(result) | {name: value for name, value in found.items() if value is not None}
