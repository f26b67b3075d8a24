// What the lanes of a warp do together. Every lane gets the same result.
#include "types.cuh"

// Of each group of LANES lanes.
template <int LANES = 32>
__device__ inline double warp_sum(double value) {
#pragma unroll
    for (int distance = LANES / 2; distance; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

template <class Number>
__device__ inline Number warp_max(Number value) {
#pragma unroll
    for (int distance = 16; distance; distance /= 2)
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

__device__ inline void prefetch(const void* line) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

// Sends for up to 4 KiB ahead of their use, which keeps the bus busy while the warp computes.
__device__ inline void warp_prefetch(const void* start, i64 bytes) {
    if (const int offset = 128 * (threadIdx.x % 32); offset < bytes) prefetch((const char*)start + offset);
}
