"""`python -m gpuperm`: names the back end, and tests three classic data sets, one of them exactly too."""

import math
import time
from functools import partial

import gpuperm as gp
from gpuperm import datasets, settings
from gpuperm.backends.device import NoGpuError, usable_cupy


def main() -> None:
    backend, remark = _backend()
    print(f"gpuperm {gp.__version__}, {backend} back end{remark}")
    examples = {
        "Rat lifespans: x on a restricted diet, y fed freely": partial(
            gp.two_sample_test, *datasets.rats(), statistic="mean"
        ),
        "Murder rates: x in 1970, y in 1960": partial(gp.paired_test, *datasets.murder_rates()[::-1], statistic="mean"),
        "Height (x) and resting pulse (y)": partial(gp.correlation_test, *datasets.height_pulse(), statistic="pearson"),
    }
    for heading, test in examples.items():
        start = time.perf_counter()
        result = test(n_resamples=10**6, rng=1, backend=backend)
        print(f"\n{heading} ({time.perf_counter() - start:.2f} s)\n{result}")

    start = time.perf_counter()
    result = gp.two_sample_test(*datasets.rats(), statistic="mean", alternative="greater", n_resamples=math.inf)
    print(
        f"\nRat lifespans again, over all {result.n_resamples:.1e} arrangements ({time.perf_counter() - start:.2f} s)"
    )
    print(f"  p = {result.pvalue:.12e} (greater, exact)")


def _backend() -> tuple[str, str]:
    """The back end to use, and why that is not the GPU."""
    wanted = settings.current().backend
    if wanted == "numpy":
        return "numpy", ""
    try:
        usable_cupy()
    except NoGpuError as error:
        if wanted == "cuda":
            raise SystemExit(str(error)) from None
        return "numpy", f"\nNo GPU is used, because {error.cause}"
    return "cuda", ""


if __name__ == "__main__":
    main()
