// The gradient of sparse or very wide rows. A warp takes a unit's rows one after another, and finds
// each in the cache for its second use. A row's columns are distinct, so the lanes never collide.
//
// SHARED_WIDTH: the room for the sums in shared memory, or 0 if they go straight to the partials.
#include "linear.cuh"

static_assert(THREADS == 32, "a warp a unit");
constexpr int PREFETCHED_ROWS = 16;

extern "C" __global__ void __launch_bounds__(THREADS)
gradient_rows(const Block* blocks, const Work* works, RowShape shape, Model model) {
    __shared__ double shared_sums[SHARED_WIDTH ? SHARED_WIDTH : 1];
    const Work work = works[blockIdx.y];
    if (blockIdx.x >= work.units) return;
    const Block block = blocks[blockIdx.y];
    const int start = work.unit_start(block.rows, blockIdx.x), lane = threadIdx.x;
    const int stop = work.unit_start(block.rows, blockIdx.x + 1);
    double* partial = work.partials + blockIdx.x * (model.width + 1);
    double* sums = SHARED_WIDTH ? shared_sums : partial;  // the host zeroes the partials
    for (int column = lane; column < SHARED_WIDTH; column += 32) sums[column] = 0;

    double residual_sum = 0;
    for (int index = start; index < stop; ++index) {
        const StoredRow row(block, shape, index);
        if (LAYOUT == CSR && (index - start) % PREFETCHED_ROWS == 0) {
            const int ahead = min(index + 2 * PREFETCHED_ROWS, stop);
            const i64 entries = block.starts[ahead] - block.starts[index];
            warp_prefetch(row.cells, entries * sizeof(Value));
            warp_prefetch(row.columns, entries * sizeof(Column));
        }
        const double target = __ldg(work.targets + index);
        double product = 0;
        row.for_each(lane, 32, [&](i64 column, auto cell) {
            product = fma((double)widen(cell), __ldg(model.theta + column), product);
        });
        const double residual = model.residual(warp_sum(product), target);
        if (work.residuals && lane == 0) work.residuals[index] = residual;
        residual_sum += residual;
        __syncwarp();
        row.for_each(lane, 32, [&](i64 column, auto cell) {
            sums[column] = plus_term(sums[column], widen(cell), residual);
        });
    }
    __syncwarp();
    if constexpr (SHARED_WIDTH)
        for (int column = lane; column < model.width; column += 32) partial[column] = sums[column];
    if (lane == 0) partial[model.width] = residual_sum;
}
