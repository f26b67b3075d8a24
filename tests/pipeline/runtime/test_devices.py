import os
import subprocess
import sys

import pytest

import sigsim
from sigsim.runtime.devices import Device, Machine, resolve_device

NO_GPU = Machine(0, 0, "no NVIDIA GPU is visible")
NO_CUPY = Machine(1, 13, "CuPy is not installed")
READY = Machine(1, 13, "")


def run(code):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )


@pytest.mark.filterwarnings("error")
def test_auto_takes_what_the_workers_have():
    assert resolve_device("auto", {"a": READY, "b": READY}) == Device(gpu=True)
    assert resolve_device("auto", {"a": NO_GPU}) == Device()
    assert resolve_device("cpu", {"a": READY}) == Device()


@pytest.mark.parametrize("other", [NO_CUPY, NO_GPU])
def test_a_gpu_that_cannot_be_used_is_reported(other):
    with pytest.warns(UserWarning, match=f"on b: {other.problem}"):
        assert resolve_device("auto", {"a": READY, "b": other}) == Device()
    with pytest.raises(sigsim.DeviceError, match=f"on b: {other.problem}"):
        resolve_device("gpu", {"a": READY, "b": other})


def test_gpu_never_falls_back():
    result = run("import sigsim; sigsim.from_array([[1]], device='gpu')")
    assert "DeviceError: the GPU cannot be used on this machine: no NVIDIA GPU" in result.stderr


def test_an_unknown_device_is_refused():
    with pytest.raises(sigsim.InputError, match="'auto', 'cpu', 'gpu', not 'cuda'"):
        sigsim.from_array([[1]], device="cuda")


def test_importing_starts_nothing():
    code = "import sys, sigsim.cli.app; print({'cupy', 'dask', 'numba'} & set(sys.modules))"
    assert run(code).stdout == "set()\n"


def test_every_exported_name_exists():
    assert [
        getattr(sigsim, name).__name__.removeprefix("sigsim.") for name in sigsim.__all__
    ] == sigsim.__all__
