"""What the engine needs of a statistic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from gpuperm.arrangements.scheme import Cost
from gpuperm.backends import Backend
from gpuperm.backends.arrays import Array, fetched
from gpuperm.backends.unfinished import Unfinished
from gpuperm.statistics.form import Form
from gpuperm.statistics.ties import Rounding

Null: TypeAlias = Literal["centred", "skewed", "anywhere", "upper"]
"""Where null scores lie: evenly about zero, about zero but with unlike tails, in some unknown place, or only
ever towards the upper tail."""

PerOutcome: TypeAlias = np.ndarray | float


@dataclass(frozen=True)
class Statistic:
    """Resamples are scored on a well-conditioned scale, and reported as ``offset + scale * score``."""

    name: str
    score: Callable[[Any], Array]
    """From a batch to its (resamples, outcomes) scores. It must pickle, and is best given as a `Form`."""
    null: Null
    rounding: Rounding
    cost: Cost
    offset: PerOutcome = 0.0
    scale: PerOutcome = 1.0
    spread: PerOutcome | None = None
    """What puts scores on the scale common to all outcomes; 0 if they cannot vary, None if unknown."""
    value: np.ndarray | None = None
    """The observed statistic, where it can be had more accurately than from its score."""
    estimate: np.ndarray | None = None
    to_effect: Callable[[np.ndarray], np.ndarray] | None = None
    """Comes before `scale`, where scores are reported through a curve."""
    note: str = ""
    """For the summary."""
    unbounded: bool = False
    """Whether a perfect fit makes it infinite. Resamples then score a very large number."""
    halves: bool = False
    """Whether every reported value is a multiple of one half."""
    gather: Callable[[Any], Any] | None = None
    """For users' code: builds what `score` takes. Only this part may run on other threads."""
    observed: np.ndarray | None = None
    """The observed scores, if the engine is not to compute them."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the result, which come to light while the statistic is prepared."""

    def unfinished(self, batch: Any) -> Unfinished:
        """The batch's scores, with as much left to the back end as the statistic's form allows."""
        return self.score.unfinished(batch) if isinstance(self.score, Form) else Unfinished.of_scores(self.score(batch))

    def reported(self, scores: np.ndarray) -> np.ndarray:
        """Values that the statistic takes, as users see them."""
        values = self.rescaled(scores)
        return np.rint(2 * values) / 2 if self.halves else values

    def rescaled(self, scores: np.ndarray) -> np.ndarray:
        """Any scores, on the scale that users see."""
        return (self.to_effect(scores) if self.to_effect else scores) * self.scale + self.offset

    def on_host(self) -> "Statistic":
        """With the samples that `gather` holds fetched from the GPU."""
        if not isinstance(self.gather, partial):
            return self
        return replace(self, gather=partial(self.gather.func, *fetched(self.gather.args)))


@dataclass(frozen=True)
class Deferred:
    """The scores of a statistic that there is no room to keep. It is prepared again for every batch."""

    prepare: Callable[[Backend], Statistic]

    def __call__(self, batch: Any) -> Array:
        with batch.backend.briefly():
            return self.prepare(batch.backend).score(batch)
