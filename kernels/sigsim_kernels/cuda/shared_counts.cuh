// The exact sums of minima of the pairs that pass a filter of counts.
//
// A warp takes one pair at a time. Lanes that each merged a pair of their own would be bound by
// their scattered loads.
#include "filtered_queries.cuh"
#include "scan.cuh"

// The whole warp must call this. A lane that `has_pair` gets that pair's sum.
__device__ inline int shared_counts(bool has_pair, const Block& block, int row,
                                    const Queries& queries, int query) {
    constexpr int AT_ONCE = 2;  // searches that a lane interleaves
    const int lane = threadIdx.x % 32;
    u64 own_columns = 0, own_values = 0;  // addresses, since the lanes' blocks may differ
    int own_length = 0, own_query_start = 0, own_query_length = 0, result = 0;
    if (has_pair) {
        const i64 start = block.starts[row];
        own_columns = (u64)((const Column*)block.columns + start);
        own_values = (u64)((const Value*)block.values + start);
        own_length = block.starts[row + 1] - start;
        own_query_start = queries.starts[query];
        own_query_length = queries.starts[query + 1] - own_query_start;
    }
    unsigned waiting = __ballot_sync(WHOLE_WARP, own_length && own_query_length);
    for (; waiting; waiting &= waiting - 1) {
        const int owner = __ffs(waiting) - 1;
        const auto columns = (const Column*)__shfl_sync(WHOLE_WARP, own_columns, owner);
        const auto values = (const Value*)__shfl_sync(WHOLE_WARP, own_values, owner);
        const int length = __shfl_sync(WHOLE_WARP, own_length, owner);
        const int query_start = __shfl_sync(WHOLE_WARP, own_query_start, owner);
        const int query_length = __shfl_sync(WHOLE_WARP, own_query_length, owner);
        int shared = 0;
        for (int first = 0; first < length; first += 32 * AT_ONCE) {
            u64 column[AT_ONCE];
            unsigned value[AT_ONCE];
            int slot[AT_ONCE];  // ends at the query's last column that is not above ours
#pragma unroll
            for (int n = 0; n < AT_ONCE; ++n) {
                const int entry = first + 32 * n + lane;
                column[n] = __ldg(columns + min(entry, length - 1));
                value[n] = entry < length ? __ldg(values + entry) : 0;
                slot[n] = query_start;
            }
            for (int left = query_length; left > 1; left -= left / 2) {
#pragma unroll
                for (int n = 0; n < AT_ONCE; ++n)
                    if (__ldg(queries.columns + slot[n] + left / 2) <= column[n]) slot[n] += left / 2;
            }
#pragma unroll
            for (int n = 0; n < AT_ONCE; ++n) {
                const unsigned least = min(value[n], __ldg(queries.values + slot[n]));
                shared += __ldg(queries.columns + slot[n]) == column[n] ? least : 0;
            }
        }
#if __CUDA_ARCH__ >= 800  // older cards have no filter
        shared = __reduce_add_sync(WHOLE_WARP, shared);
#endif
        if (lane == owner) result = shared;
    }
    return result;
}
