"""Models with terms, beside vegan and permuco."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import gpuperm as gp
from benchmarks import peers
from benchmarks.timing import Case, beside_default

RNG = np.random.default_rng(6)
ALL_CORES = f"parallel = {peers.CORES}"


def factors(size):
    return {"a": peers.named(RNG.integers(4, size=size)), "b": peers.named(RNG.integers(2, size=size))}


def counts(size, species=40):
    table = RNG.poisson(RNG.exponential(2, species), (size, species))
    return table, {f"s{i}": column for i, column in enumerate(table.T)}


def of_term(name, resamples, test, term, rivals):
    """Every term is tested, and this one's p-value is compared."""
    remark = beside_default(lambda b: test(n_resamples=b), resamples)
    return Case(name, resamples, lambda b: test(statistic="classical", n_resamples=b)[term], rivals, remark)


def vegan(columns, call, setup="", **peer):
    calls = [call.replace("ON", cores) for cores in ("parallel = 1", ALL_CORES)]
    return peers.in_r("vegan", "vegan", columns, calls, f'S <- d[grep("^s", names(d))]; {setup}', **peer)


def permanova(size, by, share):
    (table, species), frame = counts(size), factors(size) | {"x": RNG.normal(size=size)}
    call = f'adonis2(S ~ a + b + x, d, permutations = B, by = "{by}", ON)["x", "Pr(>F)"]'
    test = partial(gp.permanova, table, frame, formula="a + b + x", by=by, metric="braycurtis")
    rivals = [vegan(frame | species, call, share=share, target=10)]
    return of_term(f"PERMANOVA of three terms by {by}, n = {size:,}", 9999, test, "x", rivals)


def anova(size):
    frame = factors(size) | {"x": RNG.normal(size=size), "y": RNG.normal(size=size)}
    permuco = 'aovperm(y ~ a * b + x, d, np = B)$table["a:b", "resampled P(>F)"]'
    rivals = [
        peers.in_r("permuco", "permuco", frame, [permuco], target=10),
        vegan(frame, 'anova(rda(d$y ~ a * b + x, d), permutations = B, by = "margin", ON)["a:b", "Pr(>F)"]'),
    ]
    return of_term(f"ANOVA of four terms, n = {size:,}", 9999, partial(gp.anova, "y ~ a * b + x", frame), "a:b", rivals)


def repeated_measures(subjects):
    who, a, b = np.indices((subjects, 2, 3)).reshape(3, -1)
    frame = {name: peers.named(codes) for name, codes in {"id": who, "a": a, "b": b, "g": who % 2}.items()}
    frame["y"] = RNG.normal(size=len(who))
    permuco = 'aovperm(y ~ g * a * b + Error(id / (a * b)), d, np = B)$table["a:b", "resampled P(>F)"]'
    test = partial(gp.anova, "y ~ g * a * b", frame, subject="id")
    rivals = [peers.in_r("permuco", "permuco", frame, [permuco], target=10)]
    return of_term(f"Repeated measures of seven terms, {subjects} subjects", 9999, test, "a:b", rivals)


def dispersion(size):
    (table, species), frame = counts(size), factors(size)
    call = 'permutest(betadisper(vegdist(S), d$a), permutations = B, ON)$tab[1, "Pr(>F)"]'
    test = partial(gp.dispersion_test, table, frame["a"], metric="braycurtis")
    return Case(f"Dispersions, n = {size:,}", 9999, lambda b: test(n_resamples=b), [vegan(frame | species, call)])


def partial_mantel(size):
    points = dict(zip("xyz", RNG.normal(size=(3, size)), strict=True))
    dx, dy, dz = (pdist(values[:, None]) for values in points.values())
    call = "mantel.partial(dist(d$x), dist(d$y), dist(d$z), permutations = B, ON)$signif"
    test = partial(gp.mantel_test, dx, dy, given=dz, alternative="greater")
    return Case(f"Partial Mantel, n = {size:,}", 9999, lambda b: test(n_resamples=b), [vegan(points, call, share=0.2)])


def cases():
    yield from (permanova(60, "terms", 1), permanova(300, "terms", 0.1), permanova(300, "margin", 0.1))
    yield from (anova(100), anova(2000), repeated_measures(40), dispersion(200), partial_mantel(200))
