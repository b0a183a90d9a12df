"""Permutation tests and bootstraps on NumPy and CUDA, with one answer per seed on either.

Each function's help lists its options. With b resamples at least as extreme as the data, ties
included, p is (b + 1) / (B + 1) for B random resamples and b / N for all N arrangements.
"""

from gpuperm import datasets, proportions
from gpuperm.designs import Design, blocks, clusters, given, series, strata
from gpuperm.maps import Enhancement, cluster_extent, cluster_mass, tfce
from gpuperm.procedures.anova import anova
from gpuperm.procedures.assortativity_test import assortativity_test
from gpuperm.procedures.correlation_test import correlation_test
from gpuperm.procedures.dispersion_test import dispersion_test
from gpuperm.procedures.energy_test import energy_test
from gpuperm.procedures.goodness_of_fit_test import goodness_of_fit_test
from gpuperm.procedures.group_test import group_test
from gpuperm.procedures.independence_test import independence_test
from gpuperm.procedures.mantel_test import mantel_test
from gpuperm.procedures.mixed_model_test import mixed_model_test
from gpuperm.procedures.of_means import of_means
from gpuperm.procedures.one_per_stratum import one_per_stratum
from gpuperm.procedures.paired_test import paired_test
from gpuperm.procedures.pairwise import pairwise
from gpuperm.procedures.permanova import permanova
from gpuperm.procedures.permutations import permutations
from gpuperm.procedures.quantile import quantile
from gpuperm.procedures.regression_test import regression_test
from gpuperm.procedures.scipy.bootstrap import bootstrap
from gpuperm.procedures.scipy.monte_carlo_test import monte_carlo_test
from gpuperm.procedures.scipy.permutation_test import permutation_test
from gpuperm.procedures.table_test import table_test
from gpuperm.procedures.two_sample_test import two_sample_test
from gpuperm.results.fields import ConfidenceInterval
from gpuperm.results.plots import plot_calibration
from gpuperm.results.resamples import BootstrapResult, DrawsResult
from gpuperm.results.result import CountResult, DispersionResult, MixedModelResult, PermanovaResult, Result
from gpuperm.results.table import Table
from gpuperm.settings import config

__version__ = "0.1.0"

__all__ = [
    "BootstrapResult",
    "ConfidenceInterval",
    "CountResult",
    "Design",
    "DispersionResult",
    "DrawsResult",
    "Enhancement",
    "MixedModelResult",
    "PermanovaResult",
    "Result",
    "Table",
    "anova",
    "assortativity_test",
    "blocks",
    "bootstrap",
    "cluster_extent",
    "cluster_mass",
    "clusters",
    "config",
    "correlation_test",
    "datasets",
    "dispersion_test",
    "energy_test",
    "given",
    "goodness_of_fit_test",
    "group_test",
    "independence_test",
    "mantel_test",
    "mixed_model_test",
    "monte_carlo_test",
    "of_means",
    "one_per_stratum",
    "paired_test",
    "pairwise",
    "permanova",
    "permutation_test",
    "permutations",
    "plot_calibration",
    "proportions",
    "quantile",
    "regression_test",
    "series",
    "strata",
    "table_test",
    "tfce",
    "two_sample_test",
]
