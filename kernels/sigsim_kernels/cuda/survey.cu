// In one pass over an array of Value: each warp's lowest and highest value, and how many are
// fractions and how many are not zero. A NaN counts as an infinity.
#include "warps.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
survey(double* findings, const Value* __restrict__ values, i64 count) {
    const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x, threads = (i64)gridDim.x * THREADS;
    const double infinity = __longlong_as_double(0x7ff0000000000000);
    double lowest = infinity, highest = -infinity, fractions = 0, entries = 0;
    auto note = [&](double value) {
        lowest = value < lowest ? value : lowest;
        if (!(value <= highest)) highest = isnan(value) ? infinity : value;
        if (Value(0.5) != 0) fractions += floor(value) != value;
        entries += value != 0;
    };
    i64 index = thread;
    for (; index + 7 * threads < count; index += 8 * threads) {
        Value loaded[8];
#pragma unroll
        for (int n = 0; n < 8; ++n) loaded[n] = values[index + n * threads];
#pragma unroll
        for (int n = 0; n < 8; ++n) note(widen(loaded[n]));
    }
    for (; index < count; index += threads) note(widen(values[index]));

    const double found[] = {
        -warp_max(-lowest), warp_max(highest), warp_sum(fractions), warp_sum(entries)};
    if (threadIdx.x % 32 == 0)
        for (int n = 0; n < 4; ++n) findings[n * (threads / 32) + thread / 32] = found[n];
}
