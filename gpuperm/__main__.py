"""`python -m gpuperm`: names the back end, and tests three classic data sets."""

import time
from functools import partial

import gpuperm as gp
from gpuperm import datasets, settings
from gpuperm.backends import open_backend


def main() -> None:
    backend = open_backend(str(settings.current().backend)).name
    print(f"gpuperm {gp.__version__}, {backend} back end")
    examples = {
        "Rat lifespans: x on a restricted diet, y fed freely": partial(gp.two_sample_test, *datasets.rats()),
        "Murder rates: x in 1970, y in 1960": partial(gp.paired_test, *datasets.murder_rates()[::-1]),
        "Height (x) and resting pulse (y)": partial(gp.correlation_test, *datasets.height_pulse()),
    }
    for heading, test in examples.items():
        start = time.perf_counter()
        result = test(n_resamples=10**6, rng=1, backend=backend)
        print(f"\n{heading} ({time.perf_counter() - start:.2f} s)\n{result}")


if __name__ == "__main__":
    main()
