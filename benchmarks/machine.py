"""The hardware and software that a suite ran on."""

import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

PACKAGES = {
    "dask": "Dask",
    "cupy": "CuPy",
    "numba": "Numba",
    "cudf": "cuDF",
    "cuml": "cuML",
    "cuvs": "cuVS",
    "nvmolkit": "nvMolKit",
    "torch": "PyTorch",
    "FPSim2": "FPSim2",
    "rdkit": "RDKit",
    "faiss": "Faiss",
}


def describe(*, gpu: bool) -> dict[str, list[str]]:
    hardware = [f"{os.cpu_count()} cores of {_processor()}"]
    if gpu:
        with suppress(ImportError, RuntimeError):
            hardware.insert(0, _card())
    loaded = {
        name: sys.modules[module] for module, name in PACKAGES.items() if module in sys.modules
    }
    versions = [
        f"{name} {getattr(each, '__version__', '')}".strip() for name, each in loaded.items()
    ]
    return {"hardware": hardware, "software": [f"Python {platform.python_version()}", *versions]}


def _processor() -> str:
    text = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.+)", text)
    return (name[1] if name else platform.machine()) + " with AVX-512" * ("avx512f" in text)


def _card() -> str:
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    major, minor = cupy.cuda.nvrtc.getVersion()
    return f"{name} with CUDA {major}.{minor}"
