"""`sigsim doctor`"""

import platform
from importlib import import_module, metadata
from importlib.util import find_spec

import sigsim
from sigsim.terminal import print_facts

CORE = ("numpy", "pandas", "pyarrow", "numba", "dask", "distributed")
RAPIDS = {
    "cupy": "the GPU kernels",
    "cudf": "frames on the GPU",
    "dask_cudf": "frames on the GPU",
    "dask_cuda": "a worker on each GPU",
    "cuml": "machine learning on the GPU",
}
OPTIONAL = {
    "rdkit": "chem",
    "biom": "bio",
    "sourmash": "bio",
    "matplotlib": "plot",
    "umap": "umap",
    "s3fs": "s3",
}


def doctor() -> None:
    """Say which device and libraries were found, and how to get the missing ones."""
    from dask.system import CPU_COUNT

    from sigsim.runtime.devices import this_machine

    machine = this_machine()
    card = f"{machine.gpus} x {machine.gpu_name}, {machine.gpu_bytes / 2**30:.0f} GiB"
    facts: list[tuple[str, object]] = [
        ("sigsim", f"{sigsim.__version__} on Python {platform.python_version()}"),
        ("CPU", f"{CPU_COUNT} cores"),
        ("GPU", machine.problem or f"{card}, driver for CUDA {machine.cuda}"),
        ("device", _trial_search("cpu" if machine.problem else "gpu")),
    ]
    facts += [(name, _state(name, "", "")) for name in CORE]
    facts += [(name, _state(name, machine.extra, f" (for {use})")) for name, use in RAPIDS.items()]
    facts += [(name, _state(name, extra, "")) for name, extra in OPTIONAL.items()]
    print_facts(facts)
    print("\nRun the pip commands in sigsim's source folder, or put its wheel's path for the dot.")
    if not machine.cuda:
        print("The GPU libraries also need an NVIDIA GPU, with a driver for CUDA 12 or 13.")


def _trial_search(device: str) -> str:
    try:
        hits = sigsim.from_array([[1, 1], [1, 0]], device=device).search([1, 0])
    except Exception as error:  # whatever went wrong is the diagnosis
        return f"{device}, but a trial search fails: {error}"
    right = hits["score"].tolist() == [1, 0.5]
    return f"{device}, where a trial search {'works' if right else 'gives a WRONG answer'}"


def _state(module: str, extra: str, use: str) -> str:
    remedy = f'pip install ".[{extra}]"' if extra else "pip install ."
    if find_spec(module) is None:
        return f"missing{use}: {remedy}"
    try:
        if module == "umap":  # whose first import compiles for minutes
            return metadata.version("umap-learn")
        return str(getattr(import_module(module), "__version__", None) or metadata.version(module))
    except Exception as error:  # likewise
        return f"installed, but does not import ({error}): {remedy}"
