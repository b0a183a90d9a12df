"""`python -m benchmarks`: times the public calls beside their peers, and prints the tables for the docs."""

import argparse
import platform
import warnings
from importlib.metadata import version

import gpuperm as gp
from benchmarks import calls, error_rates, gpu, headline, kernels, peers, profiles, scaling, sweep, timing
from gpuperm.backends import open_backend

PARTS = {
    "headline": lambda only: timing.table("Targets on the CPU", headline.cases(), only),
    "sweep": lambda only: timing.table("Every function", sweep.cases(), only),
    "calls": calls.report,
    "errors": error_rates.report,
    "growth": lambda only: scaling.growth(),
    "brain": lambda only: scaling.brain(),
    "dask": lambda only: scaling.dask(),
    "profiles": lambda only: profiles.report(),
    "kernels": lambda only: kernels.report(),
    "gpu": gpu.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default headline, and gpu if there is one")
    parser.add_argument("-k", default="", help="only the rows whose name holds this")
    arguments = parser.parse_args()
    has_gpu = open_backend("auto").name == "cuda"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy"))
    print(f"{platform.machine()}, {peers.CORES} cores, Python {platform.python_version()}, {libraries}")
    warnings.filterwarnings("ignore", module="(?!gpuperm)")
    with gp.config(backend="numpy", progress=False):
        for part in [arguments.part] if arguments.part else ["headline", *["gpu"] * has_gpu]:
            PARTS[part](arguments.k)
