// Hashes the (column, level) pairs of sparse counts into bits; see levels.py. A warp a row.
//
// Value, Column: the matrix's types.
#include "types.cuh"

// `words` is [row, width / 32], and starts as zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
level_bits(unsigned* words, const Value* counts, const Column* columns, const i64* starts, i64 rows,
           i64 width) {
    const i64 row = ((i64)blockIdx.x * THREADS + threadIdx.x) / 32;
    if (row >= rows) return;
    for (i64 entry = starts[row] + threadIdx.x % 32; entry < starts[row + 1]; entry += 32) {
        const u64 feature = columns[entry] * GOLDEN_RATIO;
        const int levels = min((i64)counts[entry], width);
        for (int level = 0; level < levels; ++level) {
            const u64 mixed = ((feature ^ feature >> 32) + level) * SECOND_MIXER;
            const int bit = mixed >> 32 & width - 1;
            atomicOr(words + row * (width / 32) + bit / 32, 1u << bit % 32);
        }
    }
}
