// Sums of minima over dense rows, tiled through shared memory and registers like a matrix product.
//
// Where the sums of its cells (tile_cells.cuh) are not exact they only filter, and a survivor is
// summed again as the general path would.
//
// Value: the block's type. A thread holds ROWS_EACH by QUERIES_EACH sums, and QUERY_THREADS threads
// share each row.
#include "scan.cuh"
#include "sink.cuh"
#include "tile_cells.cuh"
#include "weighing.cuh"

constexpr int ROW_THREADS = THREADS / QUERY_THREADS;
constexpr int ROWS = ROW_THREADS * ROWS_EACH, QUERIES = QUERY_THREADS * QUERIES_EACH;
constexpr int ROW_RUN = ROWS_EACH < 4 ? ROWS_EACH : 4;  // neighbours, read as one vector
constexpr int ROW_LOADS = ROWS * DEPTH / 4 / THREADS;
constexpr int QUERY_LOADS = (QUERIES * DEPTH / 4 + THREADS - 1) / THREADS;
static_assert(DEPTH == 16, "four neighbouring lanes load a row's share of a stage");

struct Queries {
    const Cells* cells;    // [group, cell, query of the group], padded with zeros
    const double* values;  // [query, column]; null if the cells' sums are exact
    i64 width;             // of the targets
    i64 aligned;           // whether every row may be read in whole vectors
    double scale;          // of the cells, a power of two
};

// Where a thread's `index`-th row or query lies in the thread block's tile.
template <int RUN, int SPREAD>
__device__ inline int place_of(int thread, int index) {
    return (index / RUN * SPREAD + thread) * RUN + index % RUN;
}

// The grid is [visit and group of queries]. Neighbours share a tile, and so find it in the cache.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
dense_tiles(Scan scan, Sink sink, Queries queries, Weighing weighing) {
    __shared__ __align__(16) unsigned row_cells[2][DEPTH][ROWS + 4], query_cells[2][DEPTH][QUERIES];
    __shared__ CellSum row_totals[ROWS];
    const int groups = (sink.queries + QUERIES - 1) / QUERIES, group = blockIdx.x % groups;
    const Tile tile = locate(scan, blockIdx.x / groups);
    const int width = queries.width, stages = (width - 1) / (DEPTH * VALUES_A_CELL) + 1;
    const int row_thread = threadIdx.x / QUERY_THREADS, query_thread = threadIdx.x % QUERY_THREADS;
    const int loaded_row = threadIdx.x / 4, loaded_cell = threadIdx.x % 4 * 4;
    const float scale = queries.scale;
    const Value* values = (const Value*)tile.block.values;
    const Cells* group_cells = queries.cells + (i64)group * stages * (DEPTH * QUERIES / 4);
    auto row_of = [&](int pair) {
        return place_of<ROW_RUN, ROW_THREADS>(row_thread, pair / QUERIES_EACH);
    };
    auto query_of = [&](int pair) {
        return group * QUERIES + place_of<4, QUERY_THREADS>(query_thread, pair % QUERIES_EACH);
    };

    u64 survivors[TILE_ROWS / ROWS];  // a bit for each of the thread's pairs
    int passes = 0;
#pragma unroll 1
    for (int first = tile.start; first < tile.stop; first += ROWS, ++passes) {
        CellSum sums[ROWS_EACH][QUERIES_EACH] = {}, totals[ROW_LOADS] = {};
        Loaded next_rows[ROW_LOADS];
        Cells next_queries[QUERY_LOADS];
        auto fetch = [&](int stage) {
#pragma unroll
            for (int n = 0; n < ROW_LOADS; ++n) {
                const i64 row = min(first + loaded_row + n * THREADS / 4, tile.stop - 1);
                const int column = (stage * DEPTH + loaded_cell) * VALUES_A_CELL;
                next_rows[n] = load(values + row * width, column, width, queries.aligned);
            }
#pragma unroll
            for (int n = 0; n < QUERY_LOADS; ++n)
                if (const int index = threadIdx.x + n * THREADS; index < DEPTH * QUERIES / 4)
                    next_queries[n] = group_cells[stage * (DEPTH * QUERIES / 4) + index];
        };
        auto store = [&](int stage) {
            auto weigh = [&](int place, auto value) -> float {
                const int column = (stage * DEPTH + loaded_cell) * VALUES_A_CELL + place;
                if constexpr (WEIGHTED) return weighing(min(column, width - 1), value);
                else return value;
            };
#pragma unroll
            for (int n = 0; n < ROW_LOADS; ++n) {
#pragma unroll
                for (int index = 0; index < 4; ++index)
                    row_cells[stage % 2][loaded_cell + index][loaded_row + n * THREADS / 4] =
                        cell_of(next_rows[n], index, weigh, scale, totals[n]);
            }
#pragma unroll
            for (int n = 0; n < QUERY_LOADS; ++n)
                if (const int index = threadIdx.x + n * THREADS; index < DEPTH * QUERIES / 4)
                    ((Cells*)query_cells[stage % 2])[index] = next_queries[n];
        };

        fetch(0);
#pragma unroll 1
        for (int stage = 0; stage < stages; ++stage) {
            store(stage);
            __syncthreads();  // one is enough, as the last stage is read from the other buffer
            if (stage + 1 < stages) fetch(stage + 1);
#pragma unroll
            for (int cell = 0; cell < DEPTH; ++cell) {
                typedef Vector<unsigned, ROW_RUN> RowRun;
                RowRun ours[ROWS_EACH / ROW_RUN];
                Cells theirs[QUERIES_EACH / 4];
#pragma unroll
                for (int n = 0; n < ROWS_EACH / ROW_RUN; ++n)
                    ours[n] = ((const RowRun*)row_cells[stage % 2][cell])[n * ROW_THREADS + row_thread];
#pragma unroll
                for (int n = 0; n < QUERIES_EACH / 4; ++n)
                    theirs[n] = ((const Cells*)query_cells[stage % 2][cell])[n * QUERY_THREADS + query_thread];
#pragma unroll
                for (int r = 0; r < ROWS_EACH; ++r) {
#pragma unroll
                    for (int n = 0; n < QUERIES_EACH / 4; ++n)
                        add_pairs(sums[r] + 4 * n, ours[r / ROW_RUN].at[r % ROW_RUN], theirs[n]);
                }
            }
        }

#pragma unroll
        for (int n = 0; n < ROW_LOADS; ++n) {
            totals[n] += __shfl_xor_sync(WHOLE_WARP, totals[n], 1);
            totals[n] += __shfl_xor_sync(WHOLE_WARP, totals[n], 2);
            if (loaded_cell == 0) row_totals[loaded_row + n * THREADS / 4] = totals[n];
        }
        __syncthreads();

        // A copy in memory, so that the code for a pair need not be unrolled.
        CellSum listed[ROWS_EACH * QUERIES_EACH];
#pragma unroll
        for (int pair = 0; pair < ROWS_EACH * QUERIES_EACH; ++pair)
            listed[pair] = sums[pair / QUERIES_EACH][pair % QUERIES_EACH];
        const Bounds bounds(width, queries.scale);
        u64 surviving = 0;
#pragma unroll 1
        for (int pair = 0; pair < ROWS_EACH * QUERIES_EACH; ++pair) {
            const int row = first + row_of(pair), query = query_of(pair);
            if (row >= tile.stop || query >= sink.queries) continue;
            auto row_number = [&] { return tile.stored->first_row + row; };
            const double total = row_totals[row - first], sum = listed[pair];
            if (BYTES || !queries.values) {
                const double shared = BYTES ? (sink.query_totals[query] + total - sum) / 2 : sum;
                sink.emit(query, shared, total, row_number);
            } else if (sink.might_keep(query, bounds.most_shared(sum), bounds.least_total(total), row_number)) {
                surviving |= 1ull << pair;
            }
        }
        survivors[passes] = surviving;
    }

    // Left until here, so that the long sums of a whole tile run side by side.
    for (u64 surviving = 0; !BYTES && (surviving || passes); surviving &= surviving - 1) {
        while (!surviving && passes) surviving = survivors[--passes];
        if (!surviving) break;
        const int pair = __ffsll(surviving) - 1;
        const i64 row = tile.start + passes * ROWS + row_of(pair), query = query_of(pair);
        double shared = 0, total = 0;
#pragma unroll 8
        for (int column = 0; column < width; ++column) {
            const double value = weighing(column, __ldg(values + row * width + column));
            const double other = __ldg(queries.values + query * width + column);
            shared += value < other ? value : other;
            total += value;
        }
        sink.emit(query, shared, total, [&] { return tile.stored->first_row + row; });
    }
}
