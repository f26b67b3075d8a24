"""Exact similarity search over very large tables of signatures.

The names in `__all__` are the public interface. Submodules but `ml` and `plot` are private.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sigsim.errors import (
    DeviceError,
    InputError,
    ResultTooLargeError,
    SigsimError,
    SkippedRowWarning,
)

if TYPE_CHECKING:
    from sigsim import ml, plot
    from sigsim.constructors import from_array, from_frame, from_signal, read
    from sigsim.kernel_map import map_kernel
    from sigsim.runtime.cluster import connect
    from sigsim.search.metrics import register_metric
    from sigsim.signatures import Signatures
    from sigsim.sparse import to_sparse_dask_array

__version__ = "0.1.0"
__all__ = [
    "DeviceError",
    "InputError",
    "ResultTooLargeError",
    "Signatures",
    "SigsimError",
    "SkippedRowWarning",
    "connect",
    "from_array",
    "from_frame",
    "from_signal",
    "map_kernel",
    "ml",
    "plot",
    "read",
    "register_metric",
    "to_sparse_dask_array",
]
if find_spec("matplotlib") is None:  # or `help(sigsim)` and `import *` would fail on it
    __all__.remove("plot")

# Loaded on first use, so that `sigsim --help` does not wait for Dask.
_HOMES = {
    "Signatures": "signatures",
    "connect": "runtime.cluster",
    "from_array": "constructors",
    "from_frame": "constructors",
    "from_signal": "constructors",
    "map_kernel": "kernel_map",
    "read": "constructors",
    "register_metric": "search.metrics",
    "to_sparse_dask_array": "sparse",
}


def __getattr__(name: str) -> Any:
    if name in ("ml", "plot"):
        return import_module(f"sigsim.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sigsim' has no attribute {name!r}")
    return getattr(import_module(f"sigsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
