// Fractional weights on packed rows. What a row shares is summed from terms that were rounded up
// to whole units, and its total from weights rounded down. The few pairs that could then reach a
// cut are summed again, in column order like the general path's.
#include "types.cuh"

struct Rounding {
    double unit;
    const double* terms;  // [1 + query, column]: the weights, then their minima with each query

    // The margins are far above the rounding errors of float64.
    __device__ double most(double sum) const { return ROUNDED ? sum * (unit * (1 + 1e-9)) : sum; }
    __device__ double least(double sum) const { return ROUNDED ? sum * (unit * (1 - 1e-9)) : sum; }

    __device__ void sum_again(double& shared, double& total, const uint4* row, int query) const {
        const double* own = terms + (i64)(1 + query) * (128 * CHUNKS);
        shared = total = 0;
#pragma unroll 1
        for (int word = 0; word < 2 * CHUNKS; ++word) {
            for (u64 bits = __ldg((const u64*)row + word); bits; bits &= bits - 1) {
                const int column = 64 * word + __ffsll(bits) - 1;
                shared += __ldg(own + column), total += __ldg(terms + column);
            }
        }
    }
};
