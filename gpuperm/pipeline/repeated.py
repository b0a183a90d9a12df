"""Repeated measures. Each subject's cell means become contrast scores, and the subjects become the rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import scipy

from gpuperm.backends.arrays import Array, beside
from gpuperm.designs import Design
from gpuperm.inputs.columns import Column
from gpuperm.inputs.formulas import Term
from gpuperm.inputs.labels import read_labels
from gpuperm.layouts.partition import Partition
from gpuperm.pipeline import terms
from gpuperm.pipeline.linear_model import Question
from gpuperm.pipeline.missing import Built
from gpuperm.pipeline.prepared import PreparedTest
from gpuperm.pipeline.rows import Rows
from gpuperm.pipeline.terms import By
from gpuperm.results.fields import Description
from gpuperm.statistics.sample import Sample
from gpuperm.statistics.ties import EPSILON


@dataclass(frozen=True)
class RepeatedMeasures:
    """Its rows' columns are the outcome, the variables, and last the subjects."""

    terms: Sequence[Term]
    by: By
    within: tuple[str, ...]
    """The variables that vary within subjects."""

    @classmethod
    def of(cls, rows: Rows, all_terms: Sequence[Term], by: By) -> "RepeatedMeasures":
        _, *variables, subjects = rows.columns
        by_subject = Partition(subjects.values)
        within = tuple(column.name for column in variables if not by_subject.is_constant(column.values))
        listed = [{*term} for term in all_terms]
        for term in all_terms:
            margins = (tuple(other for other in term if other != name) for name in term)
            lacking = next((margin for margin in margins if margin and {*margin} not in listed), None)
            if lacking and {*term} & {*within}:
                raise ValueError(f"with subject, the term {terms.name_of(term)} needs {terms.name_of(lacking)} too")
        return cls(all_terms, by, within)

    def build(self, term: Term, rows: Rows, ask: Callable[..., Question], description: Description) -> Built:
        """A term is its between-subject part, tested on the contrasts of its within-subject part."""
        outcome, *variables, subjects = rows.columns
        factors = [_as_factor(column) for column in variables if column.name in self.within]
        cells = _cells(subjects, factors)
        contrasts = _contrasts(factors, term)

        by_subject = Partition(subjects.values)
        between = [column.take(by_subject.first) for column in (subjects, *variables) if column.name not in self.within]
        people = Rows(between, _design_of_subjects(rows.design, by_subject))
        alike = [own for own in self.terms if {*own} & {*self.within} == {*term} & {*self.within}]
        model = [part for part in map(self._between_part, alike) if part]
        test = terms.test_of(self._between_part(term), model, self.by, people, ask)

        def read(parts: Sequence[Array]) -> Sample:
            return test.arranged(_scores(Sample.pooled(parts).means(cells), contrasts))

        statistic = partial(test.statistic, signs=np.ones(len(contrasts)))
        prepared = PreparedTest.built_in(test.scheme, statistic, [outcome], read)
        units = Partition(test.averaged.codes[subjects.values]) if test.averaged else by_subject
        design = f"{len(by_subject):,} subjects in {len(cells) // len(by_subject):,} cells each"
        design += "" if people.design is None else f"; {people.headline}"
        return replace(prepared, clusters=units), test.described(replace(description, design=design), len(contrasts))

    def _between_part(self, term: Term) -> Term:
        return tuple(name for name in term if name not in self.within)


def _as_factor(column: Column) -> Column:
    """Numbers with only two values are the same as a factor."""
    if column.levels is None and (column.shape or len(np.unique(column.values)) > 2):
        raise ValueError(
            f"{column.name} varies within subjects, so it must be a factor, but it holds numbers. "
            f"If those are its levels, write C({column.name}). For a slope, see mixed_model_test."
        )
    factor = column if column.levels else read_labels(column.values, column.name)
    if len(factor.levels or ()) < 2:
        raise ValueError(f"{column.name} is constant, so it has no effect to test")
    return factor


def _cells(subjects: Column, factors: list[Column]) -> Partition:
    """Each subject's cells, subject by subject and in C order."""
    crossed = [subjects, *factors]
    shape = [len(column.levels or ()) for column in crossed]
    codes = np.ravel_multi_index([column.values for column in crossed], shape)
    present = np.unique(codes)
    if len(present) < math.prod(shape):
        empty = np.searchsorted(present - np.arange(len(present)), 1)
        cell = terms.cell_name(crossed, list(map(int, np.unravel_index(empty, shape))))
        is_any_whole = np.bincount(present // math.prod(shape[1:])).max() == math.prod(shape[1:])
        advice = "Otherwise drop that subject." if is_any_whole else "None has them all."
        raise ValueError(
            f"no complete row has {cell}, but every subject needs every cell. "
            f"If the subjects' names start again in each group, give each person a name of their own. {advice}"
        )
    return Partition(codes)


def _contrasts(factors: list[Column], term: Term) -> np.ndarray:
    """(contrasts, cells), orthonormal. Factors that are not in the term are averaged over."""
    helmerts = (scipy.linalg.helmert(len(factor.levels or ()), full=True) for factor in factors)
    parts = (own[1:] if factor.name in term else own[:1] for factor, own in zip(factors, helmerts, strict=True))
    return reduce(np.kron, parts, np.ones((1, 1)))


def _scores(means: Sample, contrasts: np.ndarray) -> Sample:
    """(subjects, contrasts * outcomes)."""
    shape = (-1, contrasts.shape[1], means.values.shape[1])
    weights = beside(means.values, contrasts)
    values = means.values.reshape(shape)
    # Only a mean over the cells depends on the level, and leaving that out keeps the contrasts' digits.
    values = values - (values[:1, :1] if (contrasts > 0).all() else values[:, :1])
    error = abs(weights) @ (means.error.reshape(shape) + EPSILON * abs(values))
    return Sample((weights @ values).reshape(len(values), -1), error.reshape(len(values), -1))


def _design_of_subjects(design: Design | None, subjects: Partition) -> Design | None:
    if design is None:
        return None
    units, strata = design.units
    splits_subjects = len(units) < len(design) and not subjects.is_constant(units.codes)
    if splits_subjects or not subjects.is_constant(strata.codes[units.codes]):
        raise ValueError("with subject, design must be of whole subjects, but it parts one subject's rows")
    if len(strata) == len(subjects):
        raise ValueError("subject already keeps each subject's rows together; leave design out")
    return design.take(subjects.first)
