// bit_filter.cu's work for many queries on Hopper, whose `wgmma` is twice as fast here.
//
// A thread block keeps ROWS rows in shared memory. Each of its warpgroups takes 64 queries at a
// time past them, and while one looks through its counts, the others have the tensor cores.
//
// CHUNKS: the row's length. The grid is [visit and part of its tile, share of the queries].
#include "survivors.cuh"
#include "warpgroup.cuh"

constexpr int STEPS = (CHUNKS + 1) / 2, WARPGROUPS = THREADS / 128;

extern "C" __global__ void __launch_bounds__(THREADS, 1)
hopper_filter(Scan scan, Sink sink, Queries queries, Survivors survivors) {
    extern __shared__ __align__(1024) uint4 shared_memory[];
    const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4, warp = threadIdx.x / 32 % 4;
    const int query_count = sink.queries, parts = (scan.span + ROWS - 1) / ROWS;
    const i64 visit = survivors.first_visit + blockIdx.x / parts;
    const int skipped = blockIdx.x % parts * ROWS;
    Tile tile = locate(scan, visit);
    const int rows = min(tile.stop - tile.start - skipped, ROWS);
    if (rows <= 0) return;
    tile.start += skipped, tile.stop = tile.start + rows;

    const StagedRows staged = {(unsigned)__cvta_generic_to_shared(shared_memory)};
    const uint4* cells = tile.block.words + (i64)tile.start * CHUNKS;
    for (int cell = threadIdx.x; cell < (rows + 127) / 128 * 128 * CHUNKS; cell += THREADS) {
        const bool present = cell < rows * CHUNKS;
        staged.copy(cell / CHUNKS, cell % CHUNKS, cells + (present ? cell : 0), present);
    }
    const TileTotals totals(tile, queries);
    staged.await_copies();

    for (int group = blockIdx.y * WARPGROUPS + threadIdx.x / 128; 64 * group < query_count;
         group += gridDim.y * WARPGROUPS) {
        // Each warp looks up all 64 queries, so that the four skip a group together.
        int needed[2];
        const int looked_up = 64 * group + lane / 8 * 16 + lane % 8;
        if (!totals.find_needed(needed, looked_up, queries, sink)) continue;
        for (int& count : needed) count = __shfl_sync(WHOLE_WARP, count, 8 * warp + g);

        const int first_place = 64 * group + 16 * warp + g;
        auto word = [&](int line, int chunk) {
            const i64 place = min(first_place + 8 * line, query_count - 1);
            return chunk < CHUNKS ? __ldg(&queries.words[place * CHUNKS + chunk].x + t) : 0;
        };
        uint4 held[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            held[step] = {word(0, 2 * step), word(1, 2 * step),
                          word(0, 2 * step + 1), word(1, 2 * step + 1)};

        uint2 notes[ROWS / 64];
        int note_count = 0, counts[64];
#pragma unroll 1
        for (int first = 0; first < rows; first += 128) {
            staged.count(counts, held, first);
#pragma unroll
            for (int line = 0; line < 2; ++line) {
                auto count = [&](int bit) { return counts[bit / 2 * 4 + 2 * line + bit % 2]; };
                int most[2] = {};  // two chains, each of instructions with three operands
#pragma unroll
                for (int n = 0; n < 16; ++n)
                    most[n % 2] = max(most[n % 2], max(count(2 * n), count(2 * n + 1)));
                if (__builtin_expect(max(most[0], most[1]) < needed[line], true)) continue;
                unsigned signs = 0;
#pragma unroll
                for (int bit = 31; bit >= 0; --bit)
                    signs = __funnelshift_l(count(bit) - needed[line], signs, 1);
                const unsigned place = first_place + 8 * line, row = skipped + first + 2 * t;
                notes[note_count++] = {~signs, place * TILE_ROWS + row};
            }
            __syncwarp();
        }
        survivors.append(visit, notes, note_count, [](int first_pair, int bit) {
            return first_pair + bit / 2 * 8 + bit % 2;
        });
    }
}
