"""A GPU in software: the real kernels and launch code, on a strict stand-in for CuPy."""
