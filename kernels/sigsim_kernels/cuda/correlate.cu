// Cosine, Pearson and cross-correlation, summed exactly. A warp a row.
//
// ESTIMATED: only those pairs are summed whose estimates (estimates.py) could reach the cut, and of
// their lags only those that could be the best.
#include "signal.cuh"
#include "sink.cuh"

constexpr int MOST_LAGS_A_LANE = 16;  // with more, the whole warp looks over one query's estimates

struct Queries {
    const double* values;  // [query, column], centred
    i64 max_lag;
    i64 share;  // how many go to each line of the grid
};

struct Estimates {
    const float* values;
    i64 row_stride, query_stride;
    double error;
};

template <class Number>
__device__ inline Number size_of(Number value) { return ABSOLUTE ? fabs(value) : value; }

// 0, -1, 1, -2, ...: the order in which tied lags are preferred.
__device__ inline int lag_in_turn(int turn) { return turn % 2 ? -(turn + 1) / 2 : turn / 2; }

struct Pairs {
    Signal signal;
    const Sink& sink;
    const Queries& queries;
    double total = -1;  // until the row is first needed

    __device__ double sum_at(const double* query, int lag) const {
        double sum = 0;
        signal.for_columns(max(0, lag), signal.width + min(0, lag), [&](int column) {
            sum += signal.at(column) * __ldg(query + column - lag);
        });
        return warp_sum(sum);
    }

    // Finds the row's total in the same pass as its first sum at lag zero.
    __device__ double begin(const double* query) {
        signal.centre();
        double squares = 0, sum = 0;
        signal.for_columns(0, signal.width, [&](int column) {
            const double value = signal.at(column);
            squares += value * value;
            sum += value * __ldg(query + column);
        });
        total = warp_sum(squares);
        return warp_sum(sum);
    }

    // `could_be_best(lag)` is asked by one lane for each lag.
    template <class CouldBeBest, class RowNumber>
    __device__ void score(int query, CouldBeBest could_be_best, RowNumber row_number) {
        const double* values = queries.values + (i64)query * signal.width;
        const bool first = total < 0;
        double shared = first ? begin(values) : 0;
        int best_lag = 0;
        if (!TAGGED || !queries.max_lag) {
            if (!first) shared = sum_at(values, 0);
        } else {
            const double tie = LAG_TIE * sqrt(__ldg(sink.query_totals + query) * total);
            const double at_zero = shared;
            const int lags = tie ? 2 * queries.max_lag + 1 : 0;
            double best = -1e308;
            for (int turns = 0; turns < lags; turns += 32) {
                const int own = turns + threadIdx.x % 32;
                unsigned waiting = __ballot_sync(WHOLE_WARP, own < lags && could_be_best(lag_in_turn(own)));
                for (; waiting; waiting &= waiting - 1) {
                    const int lag = lag_in_turn(turns + __ffs(waiting) - 1);
                    const double sum = first && !lag ? at_zero : sum_at(values, lag);
                    if (size_of(sum) > best + tie) best = size_of(sum), shared = sum, best_lag = lag;
                }
            }
        }
        if (threadIdx.x % 32 == 0) sink.emit(query, shared, total, row_number, best_lag);
        __syncwarp();
    }
};

// The grid is [warps' slots, share of the queries].
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
correlate(Scan scan, Slots slots, RowShape shape, SignalShape signal_shape, Sink sink,
          Queries queries, Estimates estimates) {
    const int start = blockIdx.y * queries.share, stop = min(start + queries.share, sink.queries);
    for_warps_rows(scan, slots, shape, !ESTIMATED, [&](const Block& block, int index, int slot) {
        Pairs pairs = {{{block, shape, index}, signal_shape}, sink, queries};
        auto row_number = [&] { return block.first_row + row_in_block(block, index); };
        if constexpr (!ESTIMATED) {
            for (int query = start; query < stop; ++query)
                pairs.score(query, [](int) { return true; }, row_number);
        } else {
            const int max_lag = queries.max_lag, lags = 2 * max_lag + 1, lane = threadIdx.x % 32;
            const int stride = estimates.query_stride, team_bits = lags > MOST_LAGS_A_LANE ? 5 : 0;
            const float* row = estimates.values + slot * estimates.row_stride;
            const float error = estimates.error;
            for (int first = start, fetched = start * stride; first < stop; first += 32 >> team_bits) {
                if (fetched < first * stride + 512) {
                    fetched = max(fetched, first * stride);
                    warp_prefetch(row + fetched, 4ll * ((stop - 1) * stride + lags - fetched));
                    fetched += 1024;
                }
                const int own = min(first + (lane >> team_bits), stop - 1);
                const int member = lane & (1 << team_bits) - 1;
                float top = -2;
#pragma unroll 8
                for (int place = member; place < lags; place += 1 << team_bits)
                    top = fmaxf(top, size_of(__ldg(row + own * stride + place)));
                if (team_bits) top = warp_max(top);
                const bool passes = sink.scores || top + error >= __ldg(&sink.cuts[own].score);
                unsigned waiting = __ballot_sync(WHOLE_WARP, passes && own - first == lane >> team_bits && !member);
                for (; waiting; waiting &= waiting - 1) {
                    const int source = __ffs(waiting) - 1, query = first + source;
                    const float least = __shfl_sync(WHOLE_WARP, top, source) - 2 * error;
                    const float* at_zero = row + query * stride + max_lag;
                    pairs.score(query, [&](int lag) { return size_of(__ldg(at_zero + lag)) >= least; }, row_number);
                }
            }
        }
    }, [](int) {});
}
