// For each query and each row total: how many common bits can reach the query's cut (x), and how
// many can beat it (y). The search is over the formula itself, so ties are judged exactly.
#include "filtered_queries.cuh"
#include "sink.cuh"

// `open_ended`: whether some rows have totals beyond the last.
extern "C" __global__ void __launch_bounds__(THREADS)
least_shared(Sink sink, Queries queries, i64 open_ended) {
    const i64 cell = (i64)blockIdx.x * THREADS + threadIdx.x, total = cell / sink.queries;
    if (total > queries.last_total) return;
    const int place = cell % sink.queries, query = queries.order[place];
    const double query_total = sink.query_totals[query], cut = sink.cuts[query].score;
    const bool unbounded = open_ended && total == queries.last_total;
    const int most = unbounded ? query_total : fmin((double)total, query_total);

    auto score = [&](i64 shared) {
        return sink.formula(shared, query_total, max(total, shared)).score();
    };
    auto least_from = [&](int low, auto suffices) {
        for (int high = most + 1; low < high;) {
            const int middle = low + (high - low) / 2;
            if (suffices(score(middle))) high = middle;
            else low = middle + 1;
        }
        return low;
    };
    const int reach = least_from(0, [&](double value) { return value >= cut; });
    const bool ties = reach <= most && score(reach) == cut;
    const int beat = ties ? least_from(reach, [&](double value) { return value > cut; }) : reach;
    const int lost = queries.losses ? queries.losses[place] : 0;
    auto bits = [&](int sum) { return sum > most ? NEVER : min(max(0, sum - lost), NEVER); };
    queries.least[cell] = make_short2(bits(reach), bits(beat));
}
