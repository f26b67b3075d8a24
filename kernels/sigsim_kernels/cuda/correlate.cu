// Cosine, Pearson and cross-correlation, summed exactly. A warp a row.
//
// ESTIMATED: only those pairs are summed whose estimates (estimates.py) could reach the cut, and of
// their lags only those that could be the best.
#include "signal.cuh"
#include "sink.cuh"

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

// The whole warp calls visit(lag), in turn, for each of the first lags that a lane finds `wanted`.
template <class Wanted, class Visit>
__device__ inline void for_lags(int count, Wanted wanted, Visit visit) {
    for (int first = 0; first < count; first += 32 * UNROLL) {
        unsigned own = 0;  // asked together, so that the loads overlap
#pragma unroll
        for (int n = 0; n < UNROLL; ++n) {
            const int turn = first + 32 * n + threadIdx.x % 32;
            own |= (wanted(lag_in_turn(min(turn, count - 1))) & (turn < count)) << n;
        }
#pragma unroll 1
        for (int turn = first; __any_sync(WHOLE_WARP, own); turn += 32, own >>= 1)
            for (unsigned lanes = __ballot_sync(WHOLE_WARP, own & 1); lanes; lanes &= lanes - 1)
                visit(lag_in_turn(turn + __ffs(lanes) - 1));
    }
}

// A row's pairs with the queries.
struct Pairs {
    Signal signal;
    const Sink& sink;
    const Queries& queries;
    double total = -1;  // until the row is first needed

    __device__ double sum_at(const double* query, int lag) const {
        double sum = 0;
        for_own_places(max(0, lag), signal.width + min(0, lag), [&](int column) {
            sum += signal.at(column) * __ldg(query + column - lag);
        });
        return warp_sum(sum);
    }

    // Finds the row's total in the same pass as its first sum at lag zero.
    __device__ double begin(const double* query) {
        signal.centre();
        double squares = 0, sum = 0;
        for_own_places(0, signal.width, [&](int column) {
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
            double best = -1e308;
            for_lags(tie ? 2 * queries.max_lag + 1 : 0, could_be_best, [&](int lag) {
                const double sum = first && !lag ? at_zero : sum_at(values, lag);
                if (size_of(sum) > best + tie) best = size_of(sum), shared = sum, best_lag = lag;
            });
        }
        if (threadIdx.x % 32 == 0) sink.emit(query, shared, total, row_number, best_lag);
        __syncwarp();
    }

    // Scores the queries of a range whose estimates, in `line`, could reach their cuts.
    template <class RowNumber>
    __device__ void score_likely(int start, int stop, const float* line, const Estimates& estimates,
                                 RowNumber row_number) {
        constexpr int MOST_LAGS_A_LANE = 16;  // with more, the warp is one team for one query
        constexpr int PREFETCHED = 1024;
        const int max_lag = queries.max_lag, lags = 2 * max_lag + 1, lane = threadIdx.x % 32;
        const int stride = estimates.query_stride, team_bits = lags > MOST_LAGS_A_LANE ? 5 : 0;
        const float error = estimates.error;
        for (int first = start, fetched = start * stride; first < stop; first += 32 >> team_bits) {
            if (fetched < first * stride + PREFETCHED / 2) {
                fetched = max(fetched, first * stride);
                const i64 left = (stop - 1) * stride + lags - fetched;
                warp_prefetch(line + fetched, left * (int)sizeof(float));
                fetched += PREFETCHED;
            }
            const int team = lane >> team_bits, member = lane - (team << team_bits);
            const int own = min(first + team, stop - 1);
            float top = -2;
            auto note = [&](int place) { top = fmaxf(top, size_of(__ldg(line + own * stride + place))); };
            if (team_bits) {
                for_own_places(0, lags, note);
                top = warp_max(top);
            } else {
                for (int place = 0; place < lags; ++place) note(place);
            }
            const bool passes = sink.scores || top + error >= __ldg(&sink.cuts[own].score);
            unsigned waiting = __ballot_sync(WHOLE_WARP, passes && first + team < stop && !member);
            for (; waiting; waiting &= waiting - 1) {
                const int source = __ffs(waiting) - 1, query = first + source;
                const float least = __shfl_sync(WHOLE_WARP, top, source) - 2 * error;
                const float* at_zero = line + query * stride + max_lag;
                auto could_be_best = [&](int lag) { return size_of(__ldg(at_zero + lag)) >= least; };
                score(query, could_be_best, row_number);
            }
        }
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
        if constexpr (ESTIMATED) {
            const float* line = estimates.values + slot * estimates.row_stride;
            pairs.score_likely(start, stop, line, estimates, row_number);
        } else {
            for (int query = start; query < stop; ++query)
                pairs.score(query, [](int) { return true; }, row_number);
        }
    });
}
