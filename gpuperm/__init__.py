"""Permutation tests and bootstraps on NumPy and CUDA, with one answer per seed on either.

Options that all the permutation tests share
--------------------------------------------
n_resamples : int, default 9999
    The test is exact if there are no more arrangements than this. `math.inf` insists on it.
alternative : {"two-sided", "greater", "less"}
    Statistics with only an upper tail (F, H, KS, Dcorr, energy) use it by default.
two_sided : {"absolute", "doubled"}, optional
    Count |T - c| >= |T_obs - c|, or double the smaller tail. The default suits the statistic.
design : Design, optional
    Who may trade places: `strata`, `clusters` or `blocks`.
rng : int, SeedSequence or Generator, optional
    `result.seed` repeats a run.
nan_policy : {"raise", "omit"}
keep_null : bool, optional
    By default the null distribution is kept while resamples x outcomes is at most a million.
confidence_level : float, optional
    Also give an interval for a mean difference or a coefficient, by inverting the test.
adjust : {"max-t", "step-down", "fdr-bh"}
    For many outcomes.
backend : {"auto", "cuda", "numpy"}, optional

With b resamples at least as extreme as the data, ties included, p is (b + 1) / (B + 1) for B
random resamples and b / N for all N arrangements.
"""

from gpuperm import datasets, proportions
from gpuperm.designs import Design, blocks, clusters, strata
from gpuperm.procedures.bootstrap import bootstrap
from gpuperm.procedures.counts import goodness_of_fit_test, table_test
from gpuperm.procedures.distances import energy_test, independence_test, mantel_test, permanova
from gpuperm.procedures.groups import group_test, two_sample_test
from gpuperm.procedures.indices import permutations
from gpuperm.procedures.mixed_model import mixed_model_test
from gpuperm.procedures.monte_carlo import monte_carlo_test
from gpuperm.procedures.networks import assortativity_test
from gpuperm.procedures.one_per_stratum import one_per_stratum
from gpuperm.procedures.pairs import correlation_test, paired_test
from gpuperm.procedures.permutation import permutation_test
from gpuperm.procedures.regression import regression_test
from gpuperm.results.plots import plot_calibration
from gpuperm.results.resamples import BootstrapResult, DrawsResult
from gpuperm.results.tests import ConfidenceInterval, CountResult, MixedModelResult, PermanovaResult, Result
from gpuperm.settings import config

__version__ = "0.1.0"

__all__ = [
    "BootstrapResult",
    "ConfidenceInterval",
    "CountResult",
    "Design",
    "DrawsResult",
    "MixedModelResult",
    "PermanovaResult",
    "Result",
    "assortativity_test",
    "blocks",
    "bootstrap",
    "clusters",
    "config",
    "correlation_test",
    "datasets",
    "energy_test",
    "goodness_of_fit_test",
    "group_test",
    "independence_test",
    "mantel_test",
    "mixed_model_test",
    "monte_carlo_test",
    "one_per_stratum",
    "paired_test",
    "permanova",
    "permutation_test",
    "permutations",
    "plot_calibration",
    "proportions",
    "regression_test",
    "strata",
    "table_test",
    "two_sample_test",
]
