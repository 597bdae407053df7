"""Low-level building blocks of the Numba kernels."""
