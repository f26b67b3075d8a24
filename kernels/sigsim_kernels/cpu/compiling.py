"""How Numba compiles the functions that Python calls."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """It releases the GIL, divides as NumPy does, and is kept on disk if there is a place."""
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # neither the package's folder nor the user's home can be written
        return njit(function, nogil=True, error_model="numpy")
