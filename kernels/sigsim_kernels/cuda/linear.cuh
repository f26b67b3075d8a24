// What the kernels of the least-squares gradient share; see linear.py.
//
// The grid is [unit, block]. A unit is a run of a block's rows with partial sums of its own, so that
// nothing is added atomically and the result repeats. SQUARED: sums the rows' squares instead.
#include "stored_row.cuh"
#include "warps.cuh"

struct Model {
    const double* theta;
    i64 width;
    double intercept, target_factor;

    __device__ double residual(double product, double target) const {
        return isnan(target) ? 0 : product + intercept - target_factor * target;
    }
};

// One for each block.
struct Work {
    const double* targets;
    double* residuals;  // null unless they are wanted
    double* partials;   // [unit, column]; after the last column comes the sum of the residuals
    i64 units;

    __device__ int unit_start(i64 rows, i64 unit) const { return rows * unit / units; }
};

__device__ inline double plus_term(double sum, double value, double residual) {
    return fma(SQUARED && LAYOUT != PACKED ? value * value : value, residual, sum);
}
