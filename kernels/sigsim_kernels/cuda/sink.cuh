// Where every scoring kernel sends its sums: into a score matrix, or into lists of candidates.
//
// ABSOLUTE: candidates rank by size. TAGGED: their rows carry a lag and a sign; see hits.py.
#include "formula.cuh"

struct Sink {
    Formula formula;
    const double* query_totals;
    i64 queries;
    double* scores;  // [row, query]; null in a search
    i64 scores_a_row;
    const Candidate* cuts;  // a query keeps what ranks no lower than its cut
    Candidate* lists;       // [query, capacity]
    u64* counts;            // go on counting when a list is full, so the host sees the overflow
    i64 capacity;

    // Whether `emit` could keep a pair of which only these bounds are known.
    template <class RowNumber>
    __device__ bool might_keep(i64 query, double most_shared, double least_target,
                               RowNumber row_number) const {
        const double total = __ldg(query_totals + query), shared = fmin(most_shared, total);
        const Fraction fraction = formula(shared, total, fmax(least_target, shared));
        const double cut_score = __ldg(&cuts[query].score);
        if (fraction.surely_below(cut_score)) return false;
        const double best = fmin(1.0, fraction.score() * (1 + 1e-12));
        return best > cut_score || (best == cut_score && row_number() <= __ldg(&cuts[query].row));
    }

    // `row_number` is a function, because most pairs are dropped without looking it up.
    template <class RowNumber>
    __device__ void emit(i64 query, double shared, double target, RowNumber row_number,
                         int lag = 0) const {
        Fraction fraction = formula(shared, __ldg(query_totals + query), target);
        if (scores) {
            scores[row_number() * scores_a_row + query] = fraction.score();
            return;
        }
        if constexpr (ABSOLUTE) fraction.numerator = fabs(fraction.numerator);
        const double cut_score = __ldg(&cuts[query].score);
        if (fraction.surely_below(cut_score)) return;
        const double score = fraction.score();
        if (score < cut_score) return;
        i64 row = row_number();
        if constexpr (TAGGED) row = row << TAG_BITS | (lag + LAG_BIAS) << 1 | (shared < 0 && score != 0);
        if (score == cut_score && row > __ldg(&cuts[query].row)) return;
        u64 slot = atomicAdd(counts + query, 1ull);
        if (slot < capacity) lists[query * capacity + slot] = {score, row};
    }
};
