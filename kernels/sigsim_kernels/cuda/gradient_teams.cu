// The gradient of dense or packed rows, which stay in registers between their two uses.
//
// TEAM threads share a row, and each keeps the coefficients and sums of its OWN columns: for packed
// rows, those of one word. A team takes AT_ONCE rows at a time.
#include "linear.cuh"

constexpr int TEAMS = THREADS / TEAM, TEAM_WARPS = (TEAM + 31) / 32;
constexpr int HELD = LAYOUT == PACKED ? 1 : OWN;

// Bit n of a word, masked where it lies, is the subnormal float64 2^(n - 1074). That takes one
// instruction, and a choice between two float64 three. Its other factor is raised by BOOST to keep
// the product normal, and the powers of two are taken out again exactly.
constexpr double BOOST = LAYOUT == PACKED ? 0x1p600 : 1, RESTORE = LAYOUT == PACKED ? 0x1p474 : 1;

__device__ inline double place_value(int n) { return LAYOUT == PACKED ? 1.0 / (1ull << n) : 1; }

__device__ inline double factor(const Value* cells, int n) {
    if constexpr (LAYOUT == PACKED) return __hiloint2double(0, (unsigned)cells[0] & 1u << n);
    else return widen(cells[n]);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
gradient_teams(const Block* blocks, const Work* works, RowShape shape, Model model) {
    __shared__ double warp_products[2][AT_ONCE][THREADS / 32], by_thread[THREADS];
    const Work work = works[blockIdx.y];
    if (blockIdx.x >= work.units) return;
    const Block block = blocks[blockIdx.y];
    const int start = work.unit_start(block.rows, blockIdx.x);
    const int stop = work.unit_start(block.rows, blockIdx.x + 1);
    const int member = threadIdx.x % TEAM, team = threadIdx.x / TEAM;
    const int length = shape.length, width = model.width;
    auto column_of = [&](int n) { return LAYOUT == PACKED ? 32 * member + n : n * TEAM + member; };

    double theta[OWN], sums[OWN] = {}, residual_sum = 0;
#pragma unroll
    for (int n = 0; n < OWN; ++n)
        theta[n] = column_of(n) < width ? model.theta[column_of(n)] * (BOOST * place_value(n)) : 0;

    for (int first = start, turn = 0; first < stop; first += TEAMS * AT_ONCE, turn ^= 1) {
        const int own_first = first + team * AT_ONCE;
        Value cells[AT_ONCE][HELD];
        double targets[AT_ONCE], products[AT_ONCE] = {};
#pragma unroll
        for (int r = 0; r < AT_ONCE; ++r) {
            const int index = min(own_first + r, stop - 1);
            const Value* row = StoredRow(block, shape, index).cells + member;
#pragma unroll
            for (int n = 0; n < HELD; ++n)
                cells[r][n] = n * TEAM + member < length ? __ldg(row + n * TEAM) : 0;
            targets[r] = __ldg(work.targets + index);
        }

#pragma unroll
        for (int r = 0; r < AT_ONCE; ++r) {
#pragma unroll
            for (int n = 0; n < OWN; ++n)
                products[r] = fma(factor(cells[r], n), theta[n], products[r]);
            products[r] = warp_sum<(TEAM < 32 ? TEAM : 32)>(products[r]);
            if (TEAM > 32 && threadIdx.x % 32 == 0)
                warp_products[turn][r][threadIdx.x / 32] = products[r];
        }
        if constexpr (TEAM > 32) __syncthreads();  // one is enough, as the turns alternate

#pragma unroll
        for (int r = 0; r < AT_ONCE; ++r) {
            if constexpr (TEAM > 32) {
                products[r] = 0;
#pragma unroll
                for (int warp = 0; warp < TEAM_WARPS; ++warp)
                    products[r] += warp_products[turn][r][team * TEAM_WARPS + warp];
            }
            const bool live = own_first + r < stop;
            const double residual = live ? model.residual(products[r] * RESTORE, targets[r]) : 0;
            if (work.residuals && live && member == 0) work.residuals[own_first + r] = residual;
            residual_sum += residual;
            // The word as it is; but the compiler no longer tries to hold all its factors in registers.
            if constexpr (LAYOUT == PACKED)
                cells[r][0] = __shfl_sync(WHOLE_WARP, cells[r][0], threadIdx.x % 32);
#pragma unroll
            for (int n = 0; n < OWN; ++n)
                sums[n] = plus_term(sums[n], factor(cells[r], n), residual * BOOST);
        }
    }

    double* partial = work.partials + blockIdx.x * (model.width + 1);
    auto store = [&](double own, bool wanted, int column) {
        by_thread[threadIdx.x] = own;
        __syncthreads();
        if (team == 0 && wanted) {
#pragma unroll 1
            for (int other = 1; other < TEAMS; ++other) own += by_thread[other * TEAM + member];
            partial[column] = own;
        }
        __syncthreads();
    };
#pragma unroll
    for (int n = 0; n < OWN; ++n) store(sums[n] * (RESTORE * place_value(n)), column_of(n) < width, column_of(n));
    store(residual_sum, member == 0, width);
}
