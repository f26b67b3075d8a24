// Centres a matrix of queries exactly as their targets will be. A warp a row.
#include "signal.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
centred_rows(double* centred, double* totals, const Value* values, i64 rows, SignalShape shape) {
    const i64 row = (i64)blockIdx.x * (THREADS / 32) + threadIdx.x / 32, width = shape.width;
    if (row >= rows) return;
    Signal signal({Block{values}, {width, width}, row}, shape);
    signal.centre();
    for_own_places(0, width, [&](int column) { centred[row * width + column] = signal.at(column); });
    const double total = signal.sum_of_squares();
    if (threadIdx.x % 32 == 0) totals[row] = total;
}
