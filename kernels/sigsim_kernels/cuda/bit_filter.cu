// Packed rows, or the filter bits of counts (levels.py), against unweighted queries, on the tensor
// cores.
//
// A warp holds 16 * QUERY_TILES queries in registers and streams one tile of rows past them. The
// rows are sorted by total, so each query needs one least count for the whole tile. The counters
// start at minus that: a pair survives if its sign bit clears, and only survivors are scored.
//
// STEPS: the row's length in units of 512 bits. DEPTH: how many strips of 8 rows are loaded ahead.
// COUNTS: whether survivors are scored from the block's CSR, whose types are Value and Column.
#include "bits.cuh"
#include "filtered_queries.cuh"
#include "scan.cuh"
#include "shared_counts.cuh"
#include "sink.cuh"

static_assert(QUERY_TILES <= 4, "a strip's survivors are noted in 16 bits");

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bit_filter(Scan scan, Sink sink, Queries queries, i64 row_chunks, i64 visits) {
    const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    const int chunks = row_chunks, query_count = sink.queries;
    // Neighbouring warps share a tile, so that they find its rows in the cache.
    const int groups = (query_count + 16 * QUERY_TILES - 1) / (16 * QUERY_TILES);
    const i64 warp = (i64)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (warp / groups >= visits) return;
    const Tile tile = locate(scan, warp / groups);
    const int first_query = warp % groups * 16 * QUERY_TILES + g;

    // A tie with the cut loses if every row of the tile comes after the cut's row.
    const int low_total = tile.block.totals[tile.start];
    const int high_total = tile.block.totals[tile.stop - 1];
    const i64 earliest_row =
        tile.block.first_row + (low_total == high_total ? tile.block.order[tile.start] : 0);
    int needed[2 * QUERY_TILES], easiest = NEVER;
    bool ties_lose[2 * QUERY_TILES];
#pragma unroll
    for (int line = 0; line < 2 * QUERY_TILES; ++line) {
        const int query = __ldg(queries.order + min(first_query + 8 * line, query_count - 1));
        needed[line] = NEVER;
        ties_lose[line] = earliest_row > __ldg(&sink.cuts[query].row);
    }
    const int last_total = queries.last_total;
    for (int total = min(low_total, last_total); total <= min(high_total, last_total); ++total) {
#pragma unroll
        for (int line = 0; line < 2 * QUERY_TILES; ++line) {
            const int place = first_query + 8 * line;
            if (place >= query_count) continue;
            const short2 bounds = __ldg(queries.least + (i64)total * query_count + place);
            needed[line] = min(needed[line], ties_lose[line] ? bounds.y : bounds.x);
            easiest = min(easiest, needed[line]);
        }
    }
    if (__all_sync(WHOLE_WARP, easiest == NEVER)) return;

    uint4 held[2 * QUERY_TILES][STEPS];
#pragma unroll
    for (int line = 0; line < 2 * QUERY_TILES; ++line) {
        const i64 place = min(first_query + 8 * line, query_count - 1);
        const uint4* query = queries.words + place * chunks;
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            held[line][step] = 4 * step + t < chunks ? __ldg(query + 4 * step + t) : uint4{};
    }

    // Loads beyond a row or the tile are clamped. They meet zero bits or are dropped below.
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

    unsigned notes[TILE_ROWS / 8];  // a strip's first row, and a bit for each of its survivors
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
                unsigned note = first + 8 * depth << 16;
#pragma unroll
                for (int m = 0; m < QUERY_TILES; ++m)
                    note |= ((counts[m].x >= 0) | (counts[m].y >= 0) << 1 |
                             (counts[m].z >= 0) << 2 | (counts[m].w >= 0) << 3) << 4 * m;
                if (signs >= 0) notes[note_count++] = note;
            }
        }
    }

    // Scoring waits until here, where the queries' registers are free and the lanes work together.
    const Block& block = *tile.stored;
    for (unsigned note = 0;;) {
        int query = 0, total, shared, row = 0;
        auto row_number = [&] { return block.first_row + block.order[tile.start + row]; };
        // Each lane goes on to a pair that is worth scoring, and then they all meet.
        bool found = false;
        for (; !found && ((note & 0xffff) || note_count); note &= note - 1) {
            if (!(note & 0xffff)) note = notes[--note_count];
            const int bit = __ffs(note) - 1, place = first_query + 8 * (bit / 2);
            row = (note >> 16) + 2 * t + bit % 2;
            if (row >= rows) continue;
            const uint4* words = cells + row * chunks;
            query = queries.order[place], total = block.totals[tile.start + row];
            shared = shared_bits(words, queries.words + (i64)place * chunks, chunks);
            found = true;
            if constexpr (COUNTS) {
                const int lost = total - shared_bits(words, words, chunks);
                const int most = shared + min(queries.losses[place], lost);
                found = sink.might_keep(query, most, total, row_number);
            }
        }
        if (!__any_sync(WHOLE_WARP, found)) return;
        if constexpr (COUNTS)
            shared = shared_counts(found, block, found ? block.order[tile.start + row] : 0, queries, query);
        if (found) sink.emit(query, shared, total, row_number);
    }
}
