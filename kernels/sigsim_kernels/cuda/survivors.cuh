// What the filter kernels share: the count that a pair must reach, and the queue of those that do.
#include "filtered_queries.cuh"
#include "scan.cuh"
#include "sink.cuh"

// The pairs that passed, from a run of a scan's visits.
struct Survivors {
    i64 first_visit, visits;
    u64* count;    // goes on counting when the queue is full, so the host sees the overflow
    uint2* pairs;  // the visit, and place * TILE_ROWS + the row within the tile
    i64 capacity;

    // The whole warp must call this. A note has a bit for each of a lane's survivors (x), and what
    // `pair_of` needs to tell them by their bits (y).
    template <class PairOf>
    __device__ void append(i64 visit, const uint2* notes, int note_count, PairOf pair_of) const {
        if (!__any_sync(WHOLE_WARP, note_count)) return;
        const int lane = threadIdx.x % 32;
        int own = 0;
        for (int note = 0; note < note_count; ++note) own += __popc(notes[note].x);
        int through_own = own;
        for (int distance = 1; distance < 32; distance *= 2) {
            const int before = __shfl_up_sync(WHOLE_WARP, through_own, distance);
            if (lane >= distance) through_own += before;
        }
        i64 slot = lane == 31 ? atomicAdd(count, (u64)through_own) : 0;
        slot = __shfl_sync(WHOLE_WARP, slot, 31) + through_own - own;
        for (int note = 0; note < note_count && slot < capacity; ++note)
            for (unsigned bits = notes[note].x; bits && slot < capacity; bits &= bits - 1)
                pairs[slot++] = {(unsigned)visit, (unsigned)pair_of(notes[note].y, __ffs(bits) - 1)};
        __syncwarp();
    }
};

// Rows are sorted by total, so a query needs one least count of common bits for a whole tile.
struct TileTotals {
    int low, high;
    i64 earliest_row;

    __device__ TileTotals(const Tile& tile, const Queries& queries) {
        low = tile.block.totals[tile.start], high = tile.block.totals[tile.stop - 1];
        earliest_row = tile.block.first_row + (low == high ? tile.block.order[tile.start] : 0);
        low = min(low, (int)queries.last_total), high = min(high, (int)queries.last_total);
    }

    // For every eighth query from `first_place`. False if no query of the warp can have a hit here.
    template <int LINES>
    __device__ bool find_needed(int (&needed)[LINES], int first_place, const Queries& queries,
                                const Sink& sink) const {
        const int query_count = sink.queries;
        bool ties_lose[LINES];  // every row of the tile comes after the cut's row
        int easiest = NEVER;
#pragma unroll
        for (int line = 0; line < LINES; ++line) {
            const int query = __ldg(queries.order + min(first_place + 8 * line, query_count - 1));
            needed[line] = NEVER;
            ties_lose[line] = earliest_row > __ldg(&sink.cuts[query].row);
        }
        for (int total = low; total <= high; ++total) {
#pragma unroll
            for (int line = 0; line < LINES; ++line) {
                const int place = first_place + 8 * line;
                if (place >= query_count) continue;
                const short2 bounds = __ldg(queries.least + (i64)total * query_count + place);
                needed[line] = min(needed[line], ties_lose[line] ? bounds.y : bounds.x);
                easiest = min(easiest, needed[line]);
            }
        }
        return __any_sync(WHOLE_WARP, easiest != NEVER);
    }
};
