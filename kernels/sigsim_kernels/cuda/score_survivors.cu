// Scores the pairs that a filter kernel has queued. That is bound by the wait for memory, which
// only a kernel of its own has enough warps to hide.
//
// COUNTS: whether they are scored from the block's CSR, whose types are Value and Column.
#include "bits.cuh"
#include "shared_counts.cuh"
#include "survivors.cuh"

// `sampled`: some pairs will do. Otherwise a queue that overflowed is left for the host to redo.
extern "C" __global__ void __launch_bounds__(THREADS)
score_survivors(Scan scan, Sink sink, Queries queries, Survivors survivors, i64 sampled) {
    if (*survivors.count > survivors.capacity && !sampled) return;
    const int count = min(*survivors.count, (u64)survivors.capacity), chunks = queries.chunks;
    const int lane = threadIdx.x % 32, warps = gridDim.x * (THREADS / 32);
    const int share = min(32, (count + warps - 1) / warps);  // a short queue still uses every warp
    for (int first = (blockIdx.x * THREADS + threadIdx.x) / 32 * share; first < count;
         first += warps * share) {
        const uint2 pair = survivors.pairs[min(first + lane % share, count - 1)];
        const Tile tile = locate(scan, pair.x);
        const int place = pair.y / TILE_ROWS, wanted = tile.start + pair.y % TILE_ROWS;
        bool found = lane < share && first + lane < count && wanted < tile.stop;

        const int stored = min(wanted, tile.stop - 1), row = tile.block.order[stored];
        const int query = queries.order[place], total = tile.block.totals[stored];
        const uint4* words = tile.block.words + (i64)stored * chunks;
        auto row_number = [&] { return tile.block.first_row + row; };
        int shared = shared_bits(words, queries.words + (i64)place * chunks, chunks);
        if constexpr (COUNTS) {
            const int lost = min(queries.losses[place], total - shared_bits(words, words, chunks));
            found = found && sink.might_keep(query, shared + lost, total, row_number);
            shared = shared_counts(found, tile.block, row, queries, query);
        }
        if (found) sink.emit(query, shared, total, row_number);
    }
}
