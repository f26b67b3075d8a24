// Packed rows against weighted queries, on the tensor cores. Bound by memory for a few queries.
//
// Each "entry" is a vector of whole numbers split into bit planes. Entry 0 sums to the row's
// weighted total, and entry 1 + q to what the row shares with query q. A pass scores 16 rows
// against 4 entries. Lane 4g + t receives all planes of entry t, so it shifts and adds alone.
//
// CHUNKS: the row's length. PLANE_PAIRS: half the number of planes. PASSES: a thread block's.
#include "bits.cuh"
#include "scan.cuh"
#include "sink.cuh"
#include "warps.cuh"

constexpr int STEPS = (CHUNKS + 3) / 4;

// `fragments` is [pass, step, plane pair, lane], and zero beyond the row's last chunk.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bit_planes(Scan scan, Sink sink, const uint4* __restrict__ fragments, i64 all_ones) {
    const Tile tile = locate(scan, blockIdx.x);
    const uint4* cells = tile.block.words;
    const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    const int query_count = sink.queries, first_pass = blockIdx.y * PASSES;
    const int end_pass = min(first_pass + PASSES, (query_count + 4) / 4);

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
        double upper_total, lower_total;

        // Registers hold too few loads to fill the bus, so the warp's next rows are sent for now.
        const int next = first + THREADS / 2;
        if (next + 16 <= tile.stop && 8 * lane < 16 * CHUNKS)
            prefetch(cells + (i64)next * CHUNKS + 8 * lane);

        // Every thread block needs pass 0, for the totals.
#pragma unroll 1
        for (int pass = 0; pass < end_pass; pass = max(pass + 1, first_pass)) {
            const uint4* planes = fragments + (i64)pass * (STEPS * PLANE_PAIRS * 32) + lane;
            int4 counts[PLANE_PAIRS] = {};
#pragma unroll 2
            for (int step = 0; step < STEPS; ++step) {
                const int chunk = CHUNKS % 4 ? min(4 * step + t, CHUNKS - 1) : 4 * step + t;
                const uint4 upper_chunk = load(upper + chunk), lower_chunk = load(lower + chunk);
#pragma unroll
                for (int pair = 0; pair < PLANE_PAIRS; ++pair, planes += 32)
                    counts[pair] = add_shared_bits(counts[pair], upper_chunk, lower_chunk, *planes);
            }

            u64 upper_sum = 0, lower_sum = 0;
#pragma unroll
            for (int pair = 0; pair < PLANE_PAIRS; ++pair) {
                upper_sum += (u64)(counts[pair].x + 2u * counts[pair].y) << 2 * pair;
                lower_sum += (u64)(counts[pair].z + 2u * counts[pair].w) << 2 * pair;
            }
            const double upper_shared = upper_sum, lower_shared = lower_sum;
            if (pass == 0) {
                upper_total = __shfl_sync(WHOLE_WARP, upper_shared, 4 * g);
                lower_total = __shfl_sync(WHOLE_WARP, lower_shared, 4 * g);
            }
            const int query = 4 * pass + t - 1;
            auto emit = [&](int row, double shared, double total) {
                auto row_number = [&] { return tile.block.first_row + tile.block.order[row]; };
                if (row < tile.stop) sink.emit(query, shared, total, row_number);
            };
            if (pass >= first_pass && query >= 0 && query < query_count) {
                emit(upper_row, upper_shared, upper_total);
                emit(lower_row, lower_shared, lower_total);
            }
            __syncwarp();
        }
    }
}
