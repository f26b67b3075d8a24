// For each query and each row total: how many shared bits reach the query's cut (x), and how many
// beat it (y). The search is over the formula itself, so the bound is exact, ties included.
#include "sink.cuh"

// `least` is [total, query].
extern "C" __global__ void __launch_bounds__(THREADS)
least_shared(Sink sink, short2* least, i64 totals) {
    const i64 cell = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (cell >= totals * sink.queries) return;
    const i64 query = cell % sink.queries;
    const double total = cell / sink.queries, query_total = sink.query_totals[query];
    const double cut = sink.cuts[query].score;
    const int most = fmin(total, query_total);

    int reach = 0;
    for (int high = most + 1; reach < high;) {
        int middle = (reach + high) / 2;
        if (sink.formula(middle, query_total, total).score() >= cut) high = middle;
        else reach = middle + 1;
    }
    int beat = reach;
    while (beat <= most && sink.formula(beat, query_total, total).score() <= cut) ++beat;
    least[cell] = make_short2(reach > most ? NEVER : reach, beat > most ? NEVER : beat);
}
