// For each query and each row total: how many common bits can reach the query's cut (x), and how
// many can beat it (y). The search is over the formula itself, so ties are judged exactly.
#include "filtered_queries.cuh"
#include "sink.cuh"

// The bits that two rows of counts have in common on average, if they share this much.
__device__ inline int likely_bits(int shared, float query, float target, int lost, float width) {
    auto bits = [&](float pairs) { return -expm1f(-pairs / width); };
    const float common = bits(query) + bits(target) - bits(query + target - shared);
    return shared ? common / bits(query) * (query - lost) + 0.5f : 0;
}

// `open_ended`: whether some rows have totals beyond the last.
// `sampled_width`: the filter's, if a sample of counts is scanned; else 0. A sample may miss rows,
// and the safe bound would let ten times as many through at a sample's low cuts.
extern "C" __global__ void __launch_bounds__(THREADS)
least_shared(Sink sink, Queries queries, i64 open_ended, i64 sampled_width) {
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
    auto bits = [&](int sum) {
        if (sum > most) return NEVER;
        if (sampled_width) return likely_bits(sum, query_total, max(total, (i64)sum), lost, sampled_width);
        return min(max(0, sum - lost), NEVER);
    };
    queries.least[cell] = make_short2(bits(reach), bits(beat));
}
