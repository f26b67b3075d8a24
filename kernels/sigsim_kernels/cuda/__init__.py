"""CUDA kernels, one operation a file, and the Python that launches them."""
