// A warp's view of a row as a centred signal in float64. cpu/signals.py makes the same operations
// in the same order. The row comes from memory once, and after that from the cache.
//
// CENTRED: not for cosine. WEIGHTED. SCALED: by a power of two, which changes no score.
#include "stored_row.cuh"
#include "warps.cuh"

[[maybe_unused]] constexpr int RESIDENT_BLOCKS = 4;

struct SignalShape {
    i64 width;
    const double* weights;
};

struct Signal {
    const StoredRow stored;
    const double* const weights;
    const int width;
    double origin = 0, scale = 1, offset = 0;
    double lane_squares = 0;  // about the origin, unscaled

    __device__ Signal(StoredRow row, SignalShape shape)
        : stored(row), weights(shape.weights), width(shape.width) {}

    __device__ double weighted(int column) const {
        const double value = widen(stored.at(column));
        return WEIGHTED ? value * __ldg(weights + column) : value;
    }

    // Call this before `at`.
    __device__ void centre() {
        if constexpr (CENTRED || SCALED) {
            if constexpr (CENTRED) origin = weighted(0);
            double sum = 0;
            int largest = 0;  // its exponent, and the first bits after it
            for_own_places(0, width, [&](int column) {
                const double value = weighted(column) - origin;
                sum += value;
                lane_squares = fma(value, value, lane_squares);
                if constexpr (SCALED) largest = max(largest, __double2hiint(value) & 0x7fffffff);
            });
            if constexpr (SCALED)
                scale = ldexp(1.0, -max((warp_max(largest) >> 20) - 1022, SMALLEST_EXPONENT));
            if constexpr (CENTRED) offset = warp_sum(sum) * scale / width;
        }
    }

    __device__ double at(int column) const {
        double value = weighted(column);
        if constexpr (CENTRED) value -= origin;
        if constexpr (SCALED) value *= scale;
        return CENTRED ? value - offset : value;
    }

    __device__ double sum_of_squares() const {
        double total = 0;
        for_own_places(0, width, [&](int column) {
            const double value = at(column);
            total += value * value;
        });
        return warp_sum(total);
    }

    // To 2^-18 of itself, and where possible without another pass. As the origin is one of the
    // values, the squares about it are at most `width` times those about the mean.
    __device__ double rough_sum_of_squares() const {
        if (!CENTRED || SCALED || width > 1 << 20) return sum_of_squares();
        return warp_sum(lane_squares) - offset * offset * width;
    }
};

// A scan's rows, numbered through with `span` slots for each visit. A warp takes `each` of them.
struct Slots {
    i64 first, count, span, each;
};

// Calls visit(block, the row's index in it, the slot's number in this launch) for the warp's rows.
// `every_row`: whether it reads them all.
template <class Visit>
__device__ inline void for_warps_rows(const Scan& scan, Slots slots, RowShape shape, bool every_row,
                                      Visit visit) {
    int slot = (blockIdx.x * (THREADS / 32) + threadIdx.x / 32) * (int)slots.each;
    const int end = min(slot + slots.each, slots.count);
    const i64 row_bytes = shape.length * sizeof(Value);
    while (slot < end) {
        const Tile tile = locate(scan, (slots.first + slot) / slots.span);
        const int skipped = (slots.first + slot) % slots.span;
        const int taken = min(end - slot, (int)slots.span - skipped);
        const int start = tile.start + skipped, stop = min(start + taken, tile.stop);
        for (int index = start; index < stop; ++index) {
            if (LAYOUT == DENSE && every_row)
                warp_prefetch<8>(StoredRow(tile.block, shape, index).cells, row_bytes);
            visit(tile.block, index, slot + index - start);
        }
        slot += taken;
    }
}
