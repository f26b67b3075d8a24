// Moves each query's best k candidates to the front of its list, and raises its cut to the last
// of them. One thread block a query finds that one by radix selection, a byte at a time.
#include "types.cuh"

static_assert(THREADS == 256, "one thread a bin");
constexpr int SPARE_ROW_BITS = 24 - TAGGED * TAG_BITS;  // rows < 2^40

// Ascending in rank order: the best score first, and among equals the first row.
struct Key {
    u64 score, row;

    __device__ Key() : score(0), row(0) {}
    __device__ explicit Key(Candidate candidate) : row(candidate.row << SPARE_ROW_BITS) {
        u64 bits = __double_as_longlong(candidate.score);
        score = bits >> 63 ? bits : ~bits & ~0ull >> 1;
    }
    __device__ unsigned byte(int place) const {
        return (place < 8 ? score : row) >> (56 - place % 8 * 8) & 255;
    }
    __device__ void set_byte(int place, u64 value) {
        value <<= 56 - place % 8 * 8;
        if (place < 8) score |= value;
        else row |= value;
    }
    __device__ bool starts_with(const Key& prefix, const Key& mask) const {
        return (score & mask.score) == prefix.score && (row & mask.row) == prefix.row;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
keep_best(Candidate* cuts, Candidate* lists, const u64* counts, i64 capacity, i64 k) {
    __shared__ unsigned bins[THREADS], warp_sums[THREADS / 32], chosen, skipped, tied, kept;
    __shared__ Candidate cut;
    Candidate* list = lists + blockIdx.x * capacity;
    const i64 count = min((i64)counts[blockIdx.x], capacity);
    if (count < k) return;

    Key prefix, mask;
    unsigned rank = k;  // of the wanted candidate among those that start with the prefix
    for (int place = 0;; ++place) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        for (i64 i = threadIdx.x; i < count; i += THREADS) {
            const Key key(list[i]);
            if (key.starts_with(prefix, mask)) atomicAdd(bins + key.byte(place), 1u);
        }
        __syncthreads();

        const unsigned mine = bins[threadIdx.x];
        unsigned through_mine = mine;
        for (int distance = 1; distance < 32; distance *= 2) {
            unsigned before = __shfl_up_sync(WHOLE_WARP, through_mine, distance);
            if (threadIdx.x % 32 >= distance) through_mine += before;
        }
        if (threadIdx.x % 32 == 31) warp_sums[threadIdx.x / 32] = through_mine;
        __syncthreads();
        for (int warp = 0; warp < threadIdx.x / 32; ++warp) through_mine += warp_sums[warp];
        if (through_mine - mine < rank && rank <= through_mine)
            chosen = threadIdx.x, skipped = through_mine - mine, tied = mine, kept = 0;
        __syncthreads();

        prefix.set_byte(place, chosen);
        mask.set_byte(place, 255);
        rank -= skipped;
        if (tied == 1) break;  // rows are distinct, so this comes by the 13th byte
    }

    for (i64 i = threadIdx.x; i < count; i += THREADS)
        if (Key(list[i]).starts_with(prefix, mask)) cuts[blockIdx.x] = cut = list[i];
    for (i64 first = 0; first < count; first += THREADS) {
        const i64 i = first + threadIdx.x;
        const Candidate candidate = list[min(i, count - 1)];
        __syncthreads();  // all have read their candidate before any is overwritten
        const bool wins = candidate.score > cut.score ||
                          (candidate.score == cut.score && candidate.row <= cut.row);
        if (i < count && wins) list[atomicAdd(&kept, 1u)] = candidate;
    }
}
