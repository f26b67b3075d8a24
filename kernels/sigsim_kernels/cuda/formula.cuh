// The metrics' formulas. cpu/formula.py makes the same operations in the same order, and fused
// multiply-add is off, so the two devices agree bit for bit.
#include "types.cuh"

enum : i64 { RUZICKA, DICE, TVERSKY, CONTAINMENT, OWN, COSINE, PEARSON };

#ifdef OWN_SCORE  // a user's formula of I, Q and T; see expressions.py
__device__ inline double own_score(double I, double Q, double T) {
    [[maybe_unused]] auto whole_power = [](double base, int exponent) {
        double power = base;
        while (--exponent) power *= base;
        return power;
    };
    const double score = OWN_SCORE;
    return isfinite(score) ? score + 0.0 : 0;
}
#endif

struct Fraction {
    double numerator, denominator;

    __device__ double score() const {
#ifdef OWN_SCORE
        return numerator;
#else
        // A zero numerator would take the division's slow path.
        if (numerator == 0 || !(denominator > 0)) return 0;
        return fmin(1.0, fmax(-1.0, numerator / denominator)) + 0.0;  // -0.0 becomes 0.0
#endif
    }

    // Spares most pairs the division. The margin is far above any rounding error.
    __device__ bool surely_below(double cut) const {
        return cut > 1e-6 && numerator < (cut - 1e-12) * denominator;
    }
};

struct Formula {
    i64 kind;
    double alpha, beta;

    __device__ Fraction operator()(double shared, double query, double target) const {
#ifdef OWN_SCORE
        return {own_score(shared, query, target), 1};
#else
        if (kind == RUZICKA) return {shared, query + target - shared};
        if (kind == DICE) return {2 * shared, query + target};
        if (kind == TVERSKY)
            return {shared, shared + alpha * (query - shared) + beta * (target - shared)};
        if (kind == CONTAINMENT) return {shared, query};
        return {shared, sqrt(query * target)};
#endif
    }
};
