"""The one linear model under `regression_test`, `anova`, `permanova` and `paired_test`'s covariates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, TypeAlias

import numpy as np

from gpuperm.arrangements.cluster_labels import ClusterLabels
from gpuperm.arrangements.flips import Flips
from gpuperm.arrangements.permutations import Permutations
from gpuperm.backends.arrays import Array
from gpuperm.inputs import predictors
from gpuperm.inputs.columns import Column
from gpuperm.layouts.layout import Layout
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import CLUSTER_MEANS, Rows
from gpuperm.results.fields import Description
from gpuperm.statistics import regression
from gpuperm.statistics.intercepts import Intercepts, NoIntercept
from gpuperm.statistics.model import Model, coded
from gpuperm.statistics.moving_x import MovingX
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.statistic import Statistic
from gpuperm.statistics.studentized import choice
from gpuperm.statistics.studentized.terms import Term

Permute: TypeAlias = Literal["residuals", "x", "signs"]


@dataclass(frozen=True)
class Question:
    """Whether the tested columns add anything to the covariates. With none, it is whether the intercept is 0."""

    tested: Sequence[Column]
    covariates: Sequence[Column]
    studentized: bool
    later: Sequence[Column] = ()
    """Columns that are fitted, but get no credit for what the tested ones could explain."""
    weights: np.ndarray | None = None
    permute: Permute | None = None
    as_several: bool = False
    """Whether even one tested column gets an F."""
    is_raw: bool = False
    """Whether the raw rows move and the design adds no intercepts, as in vegan."""
    name: str = "x"
    is_one_of_several: bool = False
    """Whether it is a term among others, and so may be in the model only for their sake."""


class LinearTest:
    """A question put to some rows: what moves, the model, and the statistic of any outcomes."""

    def __init__(self, rows: Rows, question: Question) -> None:
        self.question = question
        x = coded(question.tested) if question.tested else Sample.of(np.ones((len(rows), 1)))
        self.scheme, self.averaged = _scheme(rows, question, x.values)
        """What moves, and any clusters whose means take the place of the rows."""
        self.layout = self.scheme.layout if isinstance(self.scheme, Permutations) else Layout(np.arange(len(rows)))
        intercepts, covariates = self._intercepts(rows)
        advice = rows.advice(question.name)
        if advice and question.is_one_of_several:
            advice = f"The design fits it already, so leave it out of the formula if it only names blocks. {advice}"
        self.x = self.arranged(x)
        self.model = Model(
            self.x,
            self.arranged(coded(covariates)) if covariates else None,
            intercepts,
            later=self.arranged(coded(question.later)) if question.later else None,
            as_several=question.as_several,
            name=question.name,
            advice=advice if covariates is question.covariates else "",
        )
        if isinstance(self.scheme, Flips):
            self.correlated = None if self.scheme.by_row else self.scheme.units
        else:
            self.correlated = rows.correlated(self.layout)

    @property
    def is_fixed(self) -> bool:
        """Whether no permutation changes x. Only a raw test gets that far, as one of several."""
        return isinstance(self.scheme, Permutations) and self.layout.orbits.is_constant(self.x.values)

    def arranged(self, sample: Sample) -> Sample:
        """By position."""
        return (sample.means(self.averaged) if self.averaged else sample).take(self.layout.order)

    def statistic(self, y: Sample, signs: np.ndarray | None = None) -> Statistic:
        """Of outcomes by position. `signs` are as in `Residuals`."""
        if self.question.studentized:
            return self.term(y, signs).statistic
        return self._classical(y, signs=signs)

    @cached_property
    def term(self) -> Callable[..., Term]:
        return choice.for_model(self.x, self.model, self.scheme, self.correlated)

    @cached_property
    def _classical(self) -> Callable[..., Statistic]:
        if isinstance(self.scheme, ClusterLabels):
            return partial(regression.classical, model=self.model, x=MovingX(self.x, self.model, self.scheme))
        return partial(regression.classical, model=self.model, raw=self.question.is_raw)

    def of(self, outcome: Column, statistic: Callable[[Sample], Statistic] | None = None) -> PreparedTest:
        """With its own t or F, unless another way to report that is given."""

        def read(parts: Sequence[Array]) -> Sample:
            return self.arranged(Sample.pooled(parts))

        direction = None if self.model.slope is None else self.x.values[:, 0] - self.x.values.mean()
        test = PreparedTest.built_in(self.scheme, statistic or self.statistic, [outcome], read, direction)
        return replace(test, clusters=self.averaged)

    def described(self, description: Description, n_contrasts: int = 1) -> Description:
        """With the degrees of freedom, and with what moves at the end of the title."""
        if isinstance(self.scheme, ClusterLabels):
            method = f"{'clusters' if self.scheme.clusters.sizes.max() > 1 else 'rows'} trade {self.question.name}"
        elif isinstance(self.scheme, Flips):
            method = "the residuals' signs flip"
        else:
            method = "rows are permuted" if self.question.is_raw else "Freedman-Lane"
        freedom = n_contrasts * len(self.model.added.directions), n_contrasts * self.model.freedom
        description = replace(description, title=f"{description.title} ({method})", freedom=freedom)
        return description.noting(CLUSTER_MEANS) if self.averaged else description

    def _intercepts(self, rows: Rows) -> tuple[Intercepts, Sequence[Column]]:
        """The intercepts by position, and the covariates that are not among them."""
        question = self.question
        scheme = self.scheme
        order = self.layout.order
        if not question.tested:
            return NoIntercept(Partition.whole(len(rows))), question.covariates
        if question.is_raw or rows.design is None:
            sets = Partition.whole(len(order))
        elif isinstance(scheme, Flips):
            sets = Partition(rows.design.units[1].codes[scheme.units.codes])
        else:
            sets = scheme.row_strata if isinstance(scheme, ClusterLabels) else self.layout.orbits
        weights = None if question.weights is None else question.weights[order] / question.weights.mean()

        widest = None if self.averaged or question.is_raw else predictors.widest_factor(question.covariates, len(sets))
        if not widest or (isinstance(scheme, ClusterLabels) and not scheme.clusters.is_constant(widest.values)):
            return Intercepts(sets, weights, isinstance(scheme, Flips) or weights is not None), question.covariates
        # Its intercepts are fitted by centring, and the design's fewer ones as columns.
        factor = Partition(widest.values[order])
        covariates = [column for column in question.covariates if column is not widest]
        if not factor.is_constant(sets.codes):
            covariates.append(Column("design", sets.codes[self.layout.position_of], range(len(sets))))
        return Intercepts(factor, weights, are_disturbed=True), covariates


def _scheme(
    rows: Rows, question: Question, x: np.ndarray
) -> tuple[Permutations | ClusterLabels | Flips, Partition | None]:
    name = question.name
    flips_by_default = question.permute is None and question.studentized and rows.needs_flips(x)
    if question.permute == "signs" or flips_by_default or not question.tested:
        return rows.flips(), None
    if question.permute == "x":
        return rows.cluster_labels(name, x, always=True) or rows.row_labels(name, x), None
    can_be_averaged = not (question.studentized or question.is_raw or question.weights is not None)
    if can_be_averaged and (unequal := rows.unequal_clusters(x)):
        clusters, scheme = unequal
        return scheme, clusters
    if question.permute is None and (trading := rows.cluster_labels(name, x, always=question.studentized)):
        return trading, None
    return rows.permutations(**{name: x} if question.is_raw and not question.is_one_of_several else {}), None
