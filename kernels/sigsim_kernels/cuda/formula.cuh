// The metrics' formulas. cpu/formula.py makes the same operations in the same order, and fused
// multiply-add is off, so the two devices agree bit for bit.
#include "types.cuh"

enum : i64 { RUZICKA, DICE, TVERSKY, CONTAINMENT, COSINE, PEARSON };

struct Formula {
    i64 kind;
    double alpha, beta;

    __device__ double operator()(double shared, double query, double target) const {
        double numerator = shared, denominator;
        if (kind == RUZICKA) {
            denominator = query + target - shared;
        } else if (kind == DICE) {
            numerator = 2 * shared;
            denominator = query + target;
        } else if (kind == TVERSKY) {
            denominator = shared + alpha * (query - shared) + beta * (target - shared);
        } else if (kind == CONTAINMENT) {
            denominator = query;
        } else {
            denominator = sqrt(query * target);
        }
        // A zero numerator would take the division's slow path.
        if (numerator == 0 || !(denominator > 0)) return 0;
        return fmin(1.0, fmax(-1.0, numerator / denominator)) + 0.0;  // -0.0 becomes 0.0
    }
};
