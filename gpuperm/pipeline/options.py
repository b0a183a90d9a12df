"""The options that tests share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from gpuperm import settings
from gpuperm.arrangements.scheme import Scheme
from gpuperm.designs import Design
from gpuperm.engine.adjustment import Adjust, Method
from gpuperm.engine.tails import Alternative, TwoSided
from gpuperm.inputs import checks
from gpuperm.layouts.layout import describe_count
from gpuperm.limits import MAX_EXACT
from gpuperm.maps import Enhancement

NanPolicy: TypeAlias = Literal["raise", "omit"]


DEFAULT_RESAMPLES = 9999

LISTED_DESPITE_STOPPING = 10**6
"""With `stop_after`, a generous cap must not set off a long enumeration."""


@dataclass(frozen=True)
class Options:
    """One call's shared options, checked. Those that the call does not take have their defaults."""

    n_resamples: float | None = None
    alternative: Alternative = "two-sided"
    two_sided: TwoSided | None = None
    design: Design | None = None
    rng: object = None
    nan_policy: str = "raise"
    keep_null: bool | None = None
    confidence_level: float | None = None
    adjust: Adjust = "max-t"
    backend: str | None = None
    stop_after: int | None = None
    local: bool = False
    """Not an option: for work that cannot go to an executor."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Options":
        """From a call's `locals()`, before it has made any others."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def __post_init__(self) -> None:
        if self.n_resamples is not None and checks.real(self.n_resamples, "n_resamples") != math.inf:
            checks.whole(self.n_resamples, "n_resamples")
        if self.stop_after is not None:
            checks.whole(self.stop_after, "stop_after")
            if self.confidence_level is not None:
                raise ValueError("confidence_level needs all the resamples, so it cannot go with stop_after")
        checks.choice(self.alternative, "alternative", get_args(Alternative))
        checks.choice(self.two_sided, "two_sided", (None, *get_args(TwoSided)))
        checks.choice(self.nan_policy, "nan_policy", get_args(NanPolicy))
        checks.choice(self.keep_null, "keep_null", (None, True, False))
        if not isinstance(self.adjust, Enhancement):
            checks.choice(self.adjust, "adjust, if not cluster_mass(), cluster_extent() or tfce(),", get_args(Method))
        if self.confidence_level is not None:
            checks.confidence(self.confidence_level)
        if not isinstance(self.design, Design | None):
            raise TypeError(
                "design must come from strata(), clusters(), blocks(), series() or given(), such as strata(labels)"
            )

    @cached_property
    def seed(self) -> int:
        return checks.seed_of(self.rng)

    @cached_property
    def settings(self) -> settings.Settings:
        current = settings.current(self.backend)
        return replace(current, executor=None) if self.local else current

    def resamples(self, scheme: Scheme, listed_anyway: int = 0) -> tuple[int, bool]:
        """How many to run, and whether they are all the arrangements, as they are up to `listed_anyway`."""
        if self.design is not None and self.design.n_listed:
            return self.design.n_listed, False
        wanted = DEFAULT_RESAMPLES if self.n_resamples is None else self.n_resamples
        most = min(wanted, LISTED_DESPITE_STOPPING if self.stop_after and wanted < math.inf else MAX_EXACT)
        most = max(most, min(listed_anyway, LISTED_DESPITE_STOPPING))
        if scheme.log_count() < math.log(most) + 1 and scheme.count() <= most:
            return scheme.count(), True
        if wanted == scheme.log_count() == math.inf:
            raise ValueError("n_resamples must be finite here, since these resamples cannot be enumerated")
        if wanted == math.inf:
            raise ValueError(
                f"n_resamples=inf asks for {describe_count(scheme.log_count())} arrangements, "
                f"past the limit of {MAX_EXACT:,}. Give a number of random resamples. Only 'mean' and 'rank', for "
                "two groups or pairs, are exact without listing them: without an interval or a kept null, and for "
                "many outcomes only with adjust='fdr-bh' and no missing values."
            )
        return int(wanted), False

    @property
    def is_open_ended(self) -> bool:
        """Whether FDR is wanted, and nothing that the user has said fixes the number of resamples."""
        is_listed = self.design is not None and self.design.n_listed
        return self.adjust == "fdr-bh" and self.n_resamples is None and not is_listed and not self.keep_null
