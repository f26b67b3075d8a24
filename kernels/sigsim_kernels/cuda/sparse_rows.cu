// CSR rows against the postings of a group of queries; see postings.py. A warp a row.
//
// The lanes look 32 entries up at once. The matches are then added one entry after another, with
// the lanes spread over the entry's postings, so each sum is in column order like the general path's.
//
// Value, Column: the block's types. Sum: int, i64 or double. PART_ROWS: a thread block's.
#include "scan.cuh"
#include "sink.cuh"
#include "weighing.cuh"

constexpr int WARPS = THREADS / 32;
constexpr int FEW_POSTINGS = 4;

struct Postings {
    const int* buckets;
    const u64* keys;
    const int* starts;
    const unsigned short* queries;
    const Sum* values;
    i64 bucket_bits;

    // Where the column's postings begin and end.
    __device__ int2 find(i64 group, u64 column) const {
        const u64 key = column * GOLDEN_RATIO;
        const int* bucket = buckets + (group << bucket_bits) + (key >> 64 - bucket_bits);
        for (int slot = __ldg(bucket), end = __ldg(bucket + 1); slot < end; ++slot)
            if (__ldg(keys + slot) == key) return {__ldg(starts + slot), __ldg(starts + slot + 1)};
        return {0, 0};
    }
};

__device__ inline void add_atomically(int* sum, int term) { atomicAdd(sum, term); }
__device__ inline void add_atomically(i64* sum, i64 term) { atomicAdd((u64*)sum, (u64)term); }
__device__ inline void add_atomically(double* sum, double term) { __trap(); }  // order matters

// The grid is [visit and part of its tile, group].
extern "C" __global__ void __launch_bounds__(THREADS)
sparse_rows(Scan scan, Sink sink, Postings postings, Weighing weighing) {
    __shared__ Sum all_sums[WARPS][GROUP_QUERIES];
    const int parts = (scan.span + PART_ROWS - 1) / PART_ROWS;
    const Tile tile = locate(scan, blockIdx.x / parts);
    const int first_row = tile.start + blockIdx.x % parts * PART_ROWS;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int first_query = blockIdx.y * GROUP_QUERIES;
    const int query_count = min((int)sink.queries - first_query, GROUP_QUERIES);
    const bool min_based = sink.formula.kind < COSINE;
    Sum* sums = all_sums[warp];
    auto term = [&](Sum value, int posting) {
        const Sum other = __ldg(postings.values + posting);
        return min_based ? (value < other ? value : other) : value * other;
    };

    for (int row = first_row + warp; row < min(first_row + PART_ROWS, tile.stop); row += WARPS) {
        for (int query = lane; query < query_count; query += 32) sums[query] = 0;
        __syncwarp();
        Sum total = 0;
        const i64 end = tile.block.starts[row + 1];
        for (i64 first = tile.block.starts[row]; first < end; first += 32) {
            Sum value = 0;
            int2 range = {0, 0};
            if (first + lane < end) {
                const u64 column = ((const Column*)tile.block.columns)[first + lane];
                value = weighing(column, ((const Value*)tile.block.values)[first + lane]);
                range = postings.find(blockIdx.y, column);
            }
            if constexpr (FLOATING) {
#pragma unroll
                for (int source = 0; source < 32; ++source)
                    total += __shfl_sync(WHOLE_WARP, value, source);
            } else {
                total += min_based ? value : value * value;
                // Whole numbers may be added in any order, so each lane sees to a short list alone.
                if (range.y - range.x <= FEW_POSTINGS)
                    for (; range.x < range.y; ++range.x)
                        add_atomically(sums + postings.queries[range.x], term(value, range.x));
                __syncwarp();
            }
            unsigned matched = __ballot_sync(WHOLE_WARP, range.x < range.y);
            for (; matched; matched &= matched - 1) {
                const int source = __ffs(matched) - 1;
                const Sum theirs = __shfl_sync(WHOLE_WARP, value, source);
                const int stop = __shfl_sync(WHOLE_WARP, range.y, source);
                const int start = __shfl_sync(WHOLE_WARP, range.x, source);
                for (int posting = start + lane; posting < stop; posting += 32)
                    sums[__ldg(postings.queries + posting)] += term(theirs, posting);
                __syncwarp();
            }
        }
        if constexpr (!FLOATING)
            for (int distance = 16; distance; distance /= 2)
                total += __shfl_xor_sync(WHOLE_WARP, total, distance);
        auto row_number = [&] { return tile.block.first_row + row; };
        for (int query = lane; query < query_count; query += 32)
            sink.emit(first_query + query, sums[query], total, row_number);
    }
}
