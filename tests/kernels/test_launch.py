import numpy as np
import pytest

from sigsim_kernels.cuda import programs
from sigsim_kernels.metrics import Formula


def test_the_formulas_are_numbered_alike_in_python_and_cuda():
    names = ", ".join(formula.name for formula in sorted(Formula))
    assert f"enum : i64 {{ {names} }};" in programs.BIT_POPCOUNT.source()
    assert sorted(Formula) == list(range(len(Formula)))


@pytest.mark.gpu
def test_hopper_gets_its_own_filter():
    import cupy

    from sigsim_kernels.cuda.launch import has_warpgroups

    if cupy.cuda.nvrtc.getVersion() < (12, 9):
        pytest.skip("this NVRTC may refuse the target")
    assert has_warpgroups() == (cupy.cuda.Device().compute_capability == "90")


@pytest.mark.gpu
def test_the_launcher_refuses_what_a_kernel_would_misread():
    import cupy

    from sigsim_kernels.cuda.launch import address, launch

    matrix = cupy.zeros((4, 4), np.uint32)
    assert address(matrix, np.uint32) == matrix.data.ptr
    with pytest.raises(TypeError, match="float64"):
        address(matrix, np.float64)
    with pytest.raises(TypeError, match="numpy"):
        address(matrix.get(), np.uint32)
    with pytest.raises(ValueError, match="contiguous"):
        address(matrix.T, np.uint32)
    with pytest.raises(ValueError, match="aligned"):
        address(matrix.ravel()[1:], np.uint32, alignment=16)
    with pytest.raises(TypeError, match="address"):
        launch(programs.KEEP_BEST, (1,), matrix)
