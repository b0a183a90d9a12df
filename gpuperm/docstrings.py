"""Text that several public docstrings share. `documented` fills it in where a line is ``%(name)s``."""

import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

PARAMETERS = {
    "groups": """
        groups : array-like, (rows,)
            Each row's group.""",
    "order": """
        order : sequence, optional
            The groups in order. By default a categorical's own order, or else sorted.""",
    "by": """
        by : {"margin", "terms"}
            Test each term given all the others (type III), or given those before it (type I).""",
    "table": """
        Table
            It prints, and has `to_frame()`. ``table["a:b"]`` is that term's `Result`.""",
    "metric": """
        metric : str
            A name that `scipy.spatial.distance.pdist` knows, or "precomputed".""",
    "n_resamples": """
        n_resamples : int, default 9999
            The number of random resamples. The test is exact, over all arrangements, if there are
            no more than this. `math.inf` insists on an exact test.""",
    "stop_after": """
        stop_after : int, optional
            Stop an outcome at the resample that makes this many as extreme as the data. If that is
            resample L, p is this number over L. `n_resamples` is then only a cap.""",
    "n_random": """
        n_resamples : int, default 9999
            The number of random resamples.""",
    "alternative": """
        alternative : {"two-sided", "greater", "less"}
            Which tail counts. A statistic that has only an upper tail, such as F, uses that by default.
        two_sided : {"absolute", "doubled"}, optional
            Count the resamples that lie as far from the null's centre on either side, or double
            the smaller tail. The default suits the statistic.""",
    "design": """
        design : Design, optional
            Who may trade places, from `strata`, `clusters`, `blocks`, `series` or `given`. By default anyone may.""",
    "rng": """
        rng : int, SeedSequence or Generator, optional
            The source of the seed. Passing a result's `seed` repeats its run.""",
    "nan_policy": """
        nan_policy : {"raise", "omit"}
            Whether missing values are refused, or their rows dropped. Each of many outcomes keeps its own rows.""",
    "keep_null": """
        keep_null : bool, optional
            Whether to keep the null distribution. By default it is kept while resamples times
            outcomes is at most a million.""",
    "confidence_level": """
        confidence_level : float, optional
            Also give an interval for the effect of a single outcome, by inverting the test.""",
    "adjust": """
        adjust : {"max-t", "step-down", "max", "fdr-bh"} or Enhancement
            How many outcomes are adjusted for each other. The first three control the chance of any
            false discovery, and the last the expected share of false ones. "max" does not standardise.
            Unless `n_resamples` is given, "fdr-bh" gives each outcome as many resamples as it needs.
            For outcomes that have neighbours, pass `cluster_mass(...)`, `cluster_extent(...)` or `tfce(...)`.""",
    "neighbourhood": """
        neighbours : sparse matrix, optional
            Which outcomes are neighbours, for all of them in C order or for their last axis alone, as MNE's
            adjacency is. By default they are neighbours on the lattice of their shape.
        mask : array of bool, optional
            The outcomes' last axis is then the true cells of this lattice, in C order.
        connectivity : int, default 1
            On a lattice, along how many axes at once two neighbours may differ, as in `scipy.ndimage`.
            In a volume, 1 gives 6 neighbours, 2 gives 18 and 3 gives 26.""",
    "threshold": """
        threshold : float
            A cluster is a connected set of outcomes whose `standardized` values are all above this,
            or all below its negative.""",
    "backend": """
        backend : {"auto", "cuda", "numpy"}, optional
            Where to run. The default is that of `config`. It never changes the resamples.""",
    "scipy": """
        vectorized : bool, optional
            Whether `statistic` takes `axis` and handles many resamples at once. By default its signature decides.
        batch : int, optional
            The most resamples that `statistic` gets at once. Memory is bounded without it.
        axis : int, default 0
            The axis of the samples along which the observations lie.""",
    "scipy_alternative": """
        alternative : {"two-sided", "greater", "less"}
            Which tail counts. As in SciPy, a two-sided p-value is twice the smaller one.""",
    "random_state": """
        random_state : int or RandomState, optional
            SciPy's older name for `rng`.""",
    "result": """
        Result
            It prints as a summary, and has `statistic`, `pvalue`, `null_distribution`, `plot()` and
            `to_frame()` among others. With b resamples at least as extreme as the data, p is
            (b + 1) / (B + 1) for B random ones and b / N for all N arrangements.""",
}

REFERENCES = {
    "Anderson 2001": "Anderson, M. J. (2001). A new method for non-parametric multivariate analysis of variance. "
    "Austral Ecology 26, 32-46.",
    "Anderson 2006": "Anderson, M. J. (2006). Distance-based tests for homogeneity of multivariate dispersions. "
    "Biometrics 62, 245-253.",
    "Anderson 2017": "Anderson, M. J., Walsh, D. C. I., Clarke, K. R., Gorley, R. N. and Guerra-Castro, E. (2017). "
    "Some solutions to the multivariate Behrens-Fisher problem for dissimilarity-based analyses. Australian and "
    "New Zealand Journal of Statistics 59, 57-79.",
    "Bates 2015": "Bates, D., Maechler, M., Bolker, B. and Walker, S. (2015). Fitting linear mixed-effects models "
    "using lme4. Journal of Statistical Software 67(1).",
    "Besag 1991": "Besag, J. and Clifford, P. (1991). Sequential Monte Carlo p-values. Biometrika 78, 301-304.",
    "Cameron 2008": "Cameron, A. C., Gelbach, J. B. and Miller, D. L. (2008). Bootstrap-based improvements for "
    "inference with clustered errors. Review of Economics and Statistics 90, 414-427.",
    "Dryer 1989": "Dryer, M. S. (1989). Large linguistic areas and language sampling. Studies in Language 13, 257-292.",
    "Efron 1993": "Efron, B. and Tibshirani, R. J. (1993). An Introduction to the Bootstrap. Chapman and Hall.",
    "Fischer 2024": "Fischer, L., Barry, T. and Ramdas, A. (2024). Multiple testing with anytime-valid Monte Carlo "
    "p-values. arXiv:2404.15586.",
    "Fisher 1935": "Fisher, R. A. (1935). The Design of Experiments. Oliver and Boyd.",
    "Freedman 1983": "Freedman, D. and Lane, D. (1983). A nonstochastic interpretation of reported significance "
    "levels. Journal of Business and Economic Statistics 1, 292-298.",
    "Hall 1992": "Hall, P. (1992). On the removal of skewness by transformation. Journal of the Royal Statistical "
    "Society B 54, 221-228.",
    "Holm 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics 6, 65-70.",
    "Hope 1968": "Hope, A. C. A. (1968). A simplified Monte Carlo significance test procedure. Journal of the Royal "
    "Statistical Society B 30, 582-598.",
    "Hyndman 1996": "Hyndman, R. J. and Fan, Y. (1996). Sample quantiles in statistical packages. The American "
    "Statistician 50, 361-365.",
    "Mantel 1967": "Mantel, N. (1967). The detection of disease clustering and a generalized regression approach. "
    "Cancer Research 27, 209-220.",
    "Maris 2007": "Maris, E. and Oostenveld, R. (2007). Nonparametric statistical testing of EEG- and MEG-data. "
    "Journal of Neuroscience Methods 164, 177-190.",
    "Newman 2003": "Newman, M. E. J. (2003). Mixing patterns in networks. Physical Review E 67, 026126.",
    "Phipson 2010": "Phipson, B. and Smyth, G. K. (2010). Permutation p-values should never be zero. Statistical "
    "Applications in Genetics and Molecular Biology 9(1), 39.",
    "Politis 2004": "Politis, D. N. and White, H. (2004). Automatic block-length selection for the dependent "
    "bootstrap. Econometric Reviews 23, 53-70.",
    "Smith 2009": "Smith, S. M. and Nichols, T. E. (2009). Threshold-free cluster enhancement: addressing problems of "
    "smoothing, threshold dependence and localisation in cluster inference. NeuroImage 44, 83-98.",
    "Streitberg 1986": "Streitberg, B. and Roehmel, J. (1986). Exact distributions for permutation and rank tests: an "
    "introduction to some recently published algorithms. Statistical Software Newsletter 12, 10-17.",
    "Szekely 2013": "Szekely, G. J. and Rizzo, M. L. (2013). Energy statistics: a class of statistics based on "
    "distances. Journal of Statistical Planning and Inference 143, 1249-1272.",
    "Westfall 1993": "Westfall, P. H. and Young, S. S. (1993). Resampling-Based Multiple Testing. Wiley.",
    "Winkler 2015": "Winkler, A. M., Webster, M. A., Vidaurre, D., Nichols, T. E. and Smith, S. M. (2015). "
    "Multi-level block permutation. NeuroImage 123, 253-268.",
}

WIDTH = 96
_PLACEHOLDER = re.compile(r"^( *)%\((.+)\)s$", re.MULTILINE)


def documented(function: Function) -> Function:
    """A placeholder may list several names, with commas between."""
    function.__doc__ = _PLACEHOLDER.sub(_filled, function.__doc__ or "")
    return function


def _filled(placeholder: re.Match[str]) -> str:
    indent, names = placeholder.groups()
    return textwrap.indent("\n".join(map(_text, names.split(", "))), indent)


def _text(name: str) -> str:
    if name in REFERENCES:
        return textwrap.fill(REFERENCES[name], WIDTH, initial_indent="- ", subsequent_indent="  ")
    return textwrap.dedent(PARAMETERS[name]).strip()
