"""The manual's own example, with its uneven and transposed arrays, runs in test_examples.py."""

import dask.array as da
import numpy as np
import pytest

import sigsim
from sigsim.runtime.devices import this_machine

SOURCE = """
typedef long long Size;
#define T float
extern "C" __global__ void scaled_sum(
    const float* __restrict__ x, const int* y, double* out, Size rows, Size columns,
    Size x_row, Size x_column, Size y_row, Size y_column, float factor, short shift)
{
    const Size cell = (Size)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= rows * columns) return;
    const Size row = cell / columns, column = cell % columns;
    out[cell] = (double)factor * x[row * x_row + column * x_column]
        + y[row * y_row + column * y_column] + shift;
}
extern "C" __global__ void opaque(const void* x, void* out, Size cells, Size stride) {
    const Size cell = (Size)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell < cells) ((short*)out)[cell] = -((const short*)x)[cell * stride];
}
extern "C" __global__ void narrow(const float* x, float* out, int cells, int stride) {}
"""
X = np.arange(35 * 23, dtype=np.float32).reshape(35, 23)
Y = np.arange(23, dtype=np.int32) ** 2


def kernel(name="scaled_sum", source=SOURCE):
    import cupy

    return cupy.RawKernel(source, name)


def blocks(array, chunks=8):
    import cupy

    return da.from_array(cupy.asarray(array), chunks, asarray=False)


@pytest.mark.skipif(not this_machine().problem, reason="there is a GPU")
def test_it_needs_a_gpu():
    with pytest.raises(sigsim.DeviceError, match="the GPU cannot be used"):
        sigsim.map_kernel(None, da.ones(3))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "operands",
    [
        lambda make: (make(X), make(Y, 5)),
        lambda make: (make(X)[::-1, ::2], make(Y)[::-2]),
        lambda make: (make(X).T, make(Y)[:, None]),
        lambda make: (make(X[:, :1]), make(Y[None])),
        lambda make: (make(X), make(Y)[3]),
        lambda make: (make(X)[:0], make(Y)),
        lambda make: (make(X)[make(X[:, 0] > 99)], Y),
        lambda make: (da.from_array(X, 9), Y),
    ],
)
def test_operands_broadcast_as_in_numpy(operands):
    x, y = map(np.asarray, operands(lambda array, chunks=None: array))
    found = sigsim.map_kernel(kernel(), *operands(blocks), args=(0.5, -3), threads=96)
    assert (found.dtype, found.shape) == (np.float64, (x + y).shape)
    np.testing.assert_array_equal(found.compute().get(), 0.5 * x + y - 3)


@pytest.mark.gpu
def test_types_that_the_kernel_does_not_tell_are_declared():
    values = blocks(np.arange(20, dtype=np.int16))
    with pytest.raises(sigsim.InputError, match="does not tell the type of array 0; give dtypes"):
        sigsim.map_kernel(kernel("opaque"), values)
    found = sigsim.map_kernel(kernel("opaque"), values, dtypes=["int16"], out_dtype="int16")
    assert found.compute().tolist() == list(range(0, -20, -1))
    with pytest.raises(sigsim.InputError, match="array 0 holds int16, but the kernel takes int8"):
        sigsim.map_kernel(kernel("opaque"), values, dtypes=["int8"], out_dtype="int16")


@pytest.mark.gpu
def test_a_template_from_a_module():
    import cupy

    source = """template <class T>
        __global__ void twice(const T* x, T* out, long long n, long long s)
        { if (threadIdx.x < n) out[threadIdx.x] = 2 * x[threadIdx.x * s]; }"""
    twice = cupy.RawModule(code=source, name_expressions=["twice<int>"]).get_function("twice<int>")
    found = sigsim.map_kernel(twice, blocks(Y), dtypes=[np.int32], out_dtype=np.int32)
    assert found.compute().tolist() == (2 * Y).tolist()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((X.astype(float), Y), {}, "array 0 holds float64, but the kernel takes float32"),
        ((X, Y), {"dtypes": ["float32", "int64"]}, "says int64 for array 1, but the kernel's"),
        ((X, Y), {"dtypes": "float32"}, "a type for each of the 2 arrays"),
        ((X, Y), {"out_dtype": "float32"}, "the kernel's pointer is to float64"),
        ((X, Y[1:]), {}, r"the shapes \(35, 23\), \(22,\) do not broadcast"),
        ((X[0], Y), {}, "has 11 parameters, but gets 3 pointers .* 3 long long"),
        ((X, 2), {}, "numbers go in args"),
        ((), {}, "at least one array"),
        ((X, Y), {"args": (1, 2.5)}, r"args\[1\] must be a number that int16 holds"),
        ((X, Y), {"args": (1, 2**20)}, r"args\[1\] must be a number that int16 holds"),
        ((X, Y), {"args": (1e300, 2)}, r"args\[0\] must be a number that float32 holds"),
        ((X, Y), {"args": 2.0}, "args must be a tuple"),
        ((X, Y), {"threads": None}, "threads must be a whole number"),
        ((X, Y), {"threads": 2048}, "at most 1024"),
    ],
)
def test_mistakes_are_refused_before_any_launch(arrays, options, message):
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.map_kernel(kernel(), *arrays, **{"args": (1, 2), **options})


@pytest.mark.gpu
def test_faults_of_the_kernel_itself():
    with pytest.raises(sigsim.InputError, match='identifier "colunm" is undefined'):
        sigsim.map_kernel(kernel(source=SOURCE.replace("column * y", "colunm * y")), X, Y)
    with pytest.raises(sigsim.InputError, match="kernel named absent"):
        sigsim.map_kernel(kernel("absent"), X, Y)
    with pytest.raises(sigsim.InputError, match="parameter 2 of the kernel narrow is int32"):
        sigsim.map_kernel(kernel("narrow"), X[0])
    with pytest.raises(sigsim.InputError, match=r"takes a cupy\.RawKernel, not str"):
        sigsim.map_kernel(SOURCE, X)


@pytest.mark.gpu
def test_a_block_of_another_type_than_its_array_claims():
    claimed = blocks(X).map_blocks(lambda block: block.astype(float), meta=blocks(X)._meta)
    with pytest.raises(sigsim.InputError, match="array 0 holds float64"):
        sigsim.map_kernel(kernel(), claimed, Y, args=(1, 2)).compute()


@pytest.mark.gpu
def test_on_a_cluster():
    with sigsim.connect(workers=2, device="gpu", dashboard_address="127.0.0.1:0"):
        found = sigsim.map_kernel(kernel(), blocks(X), blocks(Y), args=(1, 0)).compute()
        np.testing.assert_array_equal(found.get(), X + Y)
        with pytest.raises(sigsim.InputError, match="does not compile"):
            sigsim.map_kernel(kernel(source="nonsense"), X)
