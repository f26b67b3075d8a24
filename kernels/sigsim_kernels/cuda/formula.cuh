// The metrics' formulas. cpu/formula.py makes the same operations in the same order, and fused
// multiply-add is off, so the two devices agree bit for bit.
#include "types.cuh"

enum : i64 { RUZICKA, DICE, TVERSKY, CONTAINMENT, COSINE, PEARSON };

struct Fraction {
    double numerator, denominator;

    __device__ double score() const {
        // A zero numerator would take the division's slow path.
        if (numerator == 0 || !(denominator > 0)) return 0;
        return fmin(1.0, fmax(-1.0, numerator / denominator)) + 0.0;  // -0.0 becomes 0.0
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
        if (kind == RUZICKA) return {shared, query + target - shared};
        if (kind == DICE) return {2 * shared, query + target};
        if (kind == TVERSKY)
            return {shared, shared + alpha * (query - shared) + beta * (target - shared)};
        if (kind == CONTAINMENT) return {shared, query};
        return {shared, sqrt(query * target)};
    }
};
