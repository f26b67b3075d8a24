// Adds up each block's partial sums, in order. The grid is [columns, block].
#include "linear.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
sum_units(double* sums, const Work* works, i64 columns) {
    const i64 column = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (column >= columns) return;
    const Work work = works[blockIdx.y];
    double sum = 0;
#pragma unroll 16
    for (i64 unit = 0; unit < work.units; ++unit) sum += __ldg(work.partials + unit * columns + column);
    sums[blockIdx.y * columns + column] = sum;
}
