"""What a test needs of a design. A new one needs only `__len__` and `scheme`."""

from typing import Any

import numpy as np

from gpuperm.arrangements.permutations import Permutations
from gpuperm.layouts.partition import Partition


class Design:
    """Who may trade places with whom. Made by `strata`, `clusters`, `blocks`, `series` or `given`."""

    index: Any = None
    """The pandas index of its rows, if they came with one."""

    def __len__(self) -> int:
        raise NotImplementedError

    def scheme(self) -> Permutations:
        """The permutations of the rows that it allows."""
        raise NotImplementedError

    def count(self) -> int:
        """The number of row permutations that the design allows."""
        return self.scheme().count()

    def take(self, rows: np.ndarray) -> "Design":
        """The design of these rows."""
        raise ValueError(f"design ({self.headline}) cannot drop or reorder rows; pass complete rows in its own order")

    @property
    def units(self) -> tuple[Partition, Partition]:
        """The independent units (sets of rows), and the strata (sets of units) that they lie in."""
        raise ValueError(f"design ({self.headline}) only permutes rows, and has no units to flip or redraw")

    @property
    def headline(self) -> str:
        """A few words for a summary."""
        return type(self).__name__.lower()

    @property
    def n_listed(self) -> int | None:
        """The number of resamples, if the design itself lists them."""
        return None

    @property
    def has_clusters(self) -> bool:
        """Whether its units are clusters, which may trade labels whatever their sizes."""
        return False

    @property
    def keeps_rows_in_clusters(self) -> bool:
        """Whether it has clusters whose rows stay in the order that they happen to come in."""
        return False

    @property
    def trading_units(self) -> tuple[Partition, Partition] | None:
        """If units of several rows move: those units, and the sets of them that may trade labels."""
        return None

    def check_movement(self) -> None:
        """Refuses a design that lets nothing move, and warns of rows that are stuck by accident."""

    def check_times(self, times: np.ndarray) -> None:
        """Refuses rows whose dates, given as whole numbers, are at odds with it."""

    def advice(self, fixed: str) -> str:
        """What to do when no permutation changes the argument of this name."""
        return "Print the design to see what moves."
