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

[[maybe_unused]] constexpr int UNROLL = 8;

// Calls visit(place) for the places in a range that equal the lane's number, modulo 32. Unrolled by
// hand, since only then are several loads under way at once.
template <class Visit>
__device__ inline void for_own_places(int start, int stop, Visit visit) {
    int place = start + ((threadIdx.x - start) & 31);
    for (; place + 32 * (UNROLL - 1) < stop; place += 32 * UNROLL) {
#pragma unroll
        for (int n = 0; n < UNROLL; ++n) visit(place + 32 * n);
    }
#pragma unroll 2
    for (; place < stop; place += 32) visit(place);
}

__device__ inline void prefetch(const void* line) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

// Sends for up to PAGES * 4 KiB before their use, which keeps the bus busy while the warp computes.
template <int PAGES = 1>
__device__ inline void warp_prefetch(const void* start, i64 bytes) {
    const int wanted = min(bytes, 4096ll * PAGES);
#pragma unroll 1
    for (int offset = 128 * (threadIdx.x % 32); offset < wanted; offset += 4096)
        prefetch((const char*)start + offset);
}
