"""Numba kernels. They release the GIL, and search.py runs them on a pool of threads."""
