// A scan's rows, centred and of unit length, for estimates.py. HALVES: as float16, not float32.
#include "signal.cuh"

#if HALVES
typedef unsigned short Cell;

__device__ inline Cell narrowed(double value) {
    Cell cell;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(cell) : "d"(value));
    return cell;
}
#else
typedef float Cell;

__device__ inline Cell narrowed(double value) { return value; }
#endif

// Cells beyond the width, and the lines of slots that have no row, are left as they are.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
unit_rows(Scan scan, Slots slots, RowShape shape, SignalShape signal_shape,
          Cell* __restrict__ units, i64 row_cells) {
    for_warps_rows(scan, slots, shape, true, [&](const Block& block, int index, int slot) {
        Signal signal({block, shape, index}, signal_shape);
        signal.centre();
        const double total = signal.rough_sum_of_squares(), factor = total > 0 ? rsqrt(total) : 0;
        Cell* line = units + slot * row_cells;
        for_own_places(0, signal.width, [&](int column) {
            line[column] = narrowed(signal.at(column) * factor);
        });
    });
}
