// The sum of each run of values, added from the left as the scoring kernels do. A thread a run.
#include "types.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
sums_in_order(double* sums, const double* __restrict__ values, const i64* starts, i64 runs) {
    const i64 run = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (run >= runs) return;
    double sum = 0;
#pragma unroll 8
    for (i64 entry = starts[run], end = starts[run + 1]; entry < end; ++entry) sum += values[entry];
    sums[run] = sum;
}
