// Packed rows against weighted queries, on the tensor cores. Bound by memory for a few queries.
//
// Each "entry" is a vector of whole numbers split into bit planes. Entry 0 sums to the row's
// weighted total, and entry 1 + q to what the row shares with query q. A pass scores 16 rows
// against 4 entries. Lane 4g + t receives all planes of entry t, so it shifts and adds alone.
//
// CHUNKS: the row's length. PLANE_PAIRS: half the number of planes. PASSES: a thread block's.
// HALVED: in a search of one pass, most rows are ruled out by half of their bits, unread beyond.
// ROUNDED: the entries only bound the true terms; see rounded.cuh.
#include "bits.cuh"
#include "rounded.cuh"
#include "scan.cuh"
#include "sink.cuh"
#include "warps.cuh"

constexpr int STEPS = (CHUNKS + 3) / 4, FIRST_STEPS = HALVED ? STEPS / 2 : 0;

struct Halves {
    i64 first;       // the one that is always read: 0 or 1
    double rest[3];  // what each query could share in the other
};

// `fragments` is [pass, step, plane pair, lane], and zero beyond the row's last chunk.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bit_planes(Scan scan, Sink sink, const uint4* __restrict__ fragments, i64 all_ones, Halves halves,
           Rounding rounding) {
    const Tile tile = locate(scan, blockIdx.x);
    const uint4* cells = tile.block.words;
    const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    const int query_count = sink.queries, first_pass = blockIdx.y * PASSES;
    const int end_pass = HALVED ? 1 : min(first_pass + PASSES, (query_count + 4) / 4);
    const int first_step = halves.first * FIRST_STEPS;
    const double rest = t == 1 ? halves.rest[0] : t == 2 ? halves.rest[1] : halves.rest[2];

    // The mask changes nothing, but it lets the compiler put each word where the tensor cores want
    // it once, instead of moving it there for every plane.
    auto load = [mask = (unsigned)all_ones](const uint4* chunk) {
        const uint4 words = __ldg(chunk);
        return uint4{words.x & mask, words.y & mask, words.z & mask, words.w & mask};
    };

    for (int first = tile.start + threadIdx.x / 32 * 16; first < tile.stop; first += THREADS / 2) {
        const int upper_row = first + g, lower_row = upper_row + 8;
        const uint4* upper = cells + (i64)min(upper_row, tile.stop - 1) * CHUNKS;
        const uint4* lower = cells + (i64)min(lower_row, tile.stop - 1) * CHUNKS;
        double2 totals;  // of the upper row and the lower

        // Registers hold too few loads to fill the bus, so the warp's next rows are sent for now.
        // That would fetch both halves of a row, so HALVED relies on more warps instead.
        const int next = first + THREADS / 2;
        if (!HALVED && next + 16 <= tile.stop && 8 * lane < 16 * CHUNKS)
            prefetch(cells + (i64)next * CHUNKS + 8 * lane);

        // Every thread block needs pass 0, for the totals.
#pragma unroll 1
        for (int pass = 0; pass < end_pass; pass = max(pass + 1, first_pass)) {
            const int query = 4 * pass + t - 1;
            const bool has_query = pass >= first_pass && query >= 0 && query < query_count;
            int4 counts[PLANE_PAIRS] = {};
            // Returns the entry's sums so far, and leaves entry 0's in `totals`.
            auto add_steps = [&](int start, int steps) {
                const uint4* planes = fragments + (i64)(pass * STEPS + start) * PLANE_PAIRS * 32;
                planes += lane;
#pragma unroll 2
                for (int n = 0; n < steps; ++n) {
                    const int wanted = 4 * (start + n) + t;
                    const int chunk = CHUNKS % 4 ? min(wanted, CHUNKS - 1) : wanted;
                    const uint4 upper_chunk = load(upper + chunk);
                    const uint4 lower_chunk = load(lower + chunk);
#pragma unroll
                    for (int pair = 0; pair < PLANE_PAIRS; ++pair, planes += 32)
                        counts[pair] =
                            add_shared_bits(counts[pair], upper_chunk, lower_chunk, *planes);
                }
                u64 upper_sum = 0, lower_sum = 0;
#pragma unroll
                for (int pair = 0; pair < PLANE_PAIRS; ++pair) {
                    upper_sum += (u64)(counts[pair].x + 2u * counts[pair].y) << 2 * pair;
                    lower_sum += (u64)(counts[pair].z + 2u * counts[pair].w) << 2 * pair;
                }
                const double2 sums = {(double)upper_sum, (double)lower_sum};
                if (pass == 0)
                    totals = {__shfl_sync(WHOLE_WARP, sums.x, 4 * g),
                              __shfl_sync(WHOLE_WARP, sums.y, 4 * g)};
                return sums;
            };
            auto number_of = [&](int row) {
                return [&tile, row] { return tile.block.first_row + tile.block.order[row]; };
            };
            auto might_keep = [&](int row, double shared, double total) {
                const double most = rounding.most(shared), least = rounding.least(total);
                if (!has_query || row >= tile.stop) return false;
                return sink.might_keep(query, most, least, number_of(row));
            };
            auto emit = [&](int row, const uint4* words, double shared, double total) {
                if constexpr (ROUNDED) {
                    if (!might_keep(row, shared, total)) return;
                    rounding.sum_again(shared, total, words, query);
                }
                if (has_query && row < tile.stop) sink.emit(query, shared, total, number_of(row));
            };

            if constexpr (HALVED) {
                // At best, the other half holds all that the query has there and nothing else.
                const double2 shared = add_steps(first_step, FIRST_STEPS);
                const double more = ROUNDED ? 0 : rest;  // rounded terms may exceed rounded weights
                const bool hopeful = might_keep(upper_row, shared.x + rest, totals.x + more) |
                                     might_keep(lower_row, shared.y + rest, totals.y + more);
                if (!__any_sync(WHOLE_WARP, hopeful)) break;
            }
            const double2 shared = add_steps(FIRST_STEPS - first_step, STEPS - FIRST_STEPS);
            emit(upper_row, upper, shared.x, totals.x);
            emit(lower_row, lower, shared.y, totals.y);
            __syncwarp();
        }
    }
}
