// Finds the pairs worth scoring among packed rows, or the filter bits of counts (levels.py), and
// unweighted queries, on the tensor cores.
//
// A warp holds 16 * QUERY_TILES queries in registers and streams one tile of rows past them. The
// counters start at minus the count that a query needs, so a pair survives if its sign bit clears.
//
// STEPS: the row's length in units of 512 bits. DEPTH: how many strips of 8 rows are loaded ahead.
#include "bits.cuh"
#include "survivors.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bit_filter(Scan scan, Sink sink, Queries queries, Survivors survivors) {
    const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    const int chunks = queries.chunks, query_count = sink.queries;
    // Neighbouring warps share a tile, so that they find its rows in the cache.
    const int groups = (query_count + 16 * QUERY_TILES - 1) / (16 * QUERY_TILES);
    const i64 warp = (i64)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (warp / groups >= survivors.visits) return;
    const i64 visit = survivors.first_visit + warp / groups;
    const Tile tile = locate(scan, visit);
    const int first_place = warp % groups * 16 * QUERY_TILES + g;

    int needed[2 * QUERY_TILES];
    if (!TileTotals(tile, queries).find_needed(needed, first_place, queries, sink)) return;

    uint4 held[2 * QUERY_TILES][STEPS];
#pragma unroll
    for (int line = 0; line < 2 * QUERY_TILES; ++line) {
        const i64 place = min(first_place + 8 * line, query_count - 1);
        const uint4* query = queries.words + place * chunks;
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            held[line][step] = 4 * step + t < chunks ? __ldg(query + 4 * step + t) : uint4{};
    }

    // Loads beyond a row or the tile are clamped. They meet zero bits or are dropped later.
    const uint4* cells = tile.block.words + (i64)tile.start * chunks;
    const int rows = tile.stop - tile.start, last_chunk = min(4 * (STEPS - 1) + t, chunks - 1);
    uint4 ahead[DEPTH][STEPS];
    auto load_strip = [&](uint4* strip, int first) {
        const uint4* row = cells + min(first + g, rows - 1) * chunks;
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            strip[step] = __ldg(row + (step < STEPS - 1 ? 4 * step + t : last_chunk));
    };
#pragma unroll
    for (int depth = 0; depth < DEPTH; ++depth) load_strip(ahead[depth], 8 * depth);

    uint2 notes[TILE_ROWS / 8];
    int note_count = 0;
#pragma unroll 1
    for (int first = 0; first < rows; first += 8 * DEPTH) {
#pragma unroll
        for (int depth = 0; depth < DEPTH; ++depth) {
            int4 counts[QUERY_TILES];
#pragma unroll
            for (int m = 0; m < QUERY_TILES; ++m)
                counts[m] = {-needed[2 * m], -needed[2 * m], -needed[2 * m + 1], -needed[2 * m + 1]};
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
#pragma unroll
                for (int m = 0; m < QUERY_TILES; ++m)
                    counts[m] = add_shared_bits(
                        counts[m], held[2 * m][step], held[2 * m + 1][step], ahead[depth][step]);
            }
            load_strip(ahead[depth], first + 8 * (depth + DEPTH));

            int signs = -1;
#pragma unroll
            for (int m = 0; m < QUERY_TILES; ++m)
                signs &= counts[m].x & counts[m].y & counts[m].z & counts[m].w;
            if (__builtin_expect(__any_sync(WHOLE_WARP, signs >= 0), false)) {
                const unsigned row = first + 8 * depth + 2 * t;
                unsigned bits = 0;
#pragma unroll
                for (int m = 0; m < QUERY_TILES; ++m)
                    bits |= ((counts[m].x >= 0) | (counts[m].y >= 0) << 1 |
                             (counts[m].z >= 0) << 2 | (counts[m].w >= 0) << 3) << 4 * m;
                if (bits && row < rows) notes[note_count++] = {bits, row};
            }
        }
    }
    survivors.append(visit, notes, note_count, [&](int row, int bit) {
        return (first_place + 8 * (bit / 2)) * TILE_ROWS + row + bit % 2;
    });
}
