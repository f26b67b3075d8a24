// The general path: any metric on any block, one thread a row, summed in column order.
// cpu/general.py adds the same terms in the same order, and explains the scaling and centring.
//
// Sum: double or i64.
#include "sink.cuh"
#include "stored_row.cuh"
#include "weighing.cuh"

constexpr int QUERIES_AT_ONCE = 8;

struct Queries {
    const Sum* values;    // [slot, query]
    const u64* features;  // null if a feature's slot is its column
    i64 feature_count, width;

    __device__ i64 slot(u64 column) const {
        if (!features) return column;
        i64 low = 0;
        for (i64 high = feature_count; low < high;) {
            i64 middle = (low + high) / 2;
            if (features[middle] < column) low = middle + 1;
            else high = middle;
        }
        return low < feature_count && features[low] == column ? low : feature_count;
    }
};

struct Row {
    const StoredRow stored;
    const Queries& queries;
    const Weighing& weighing;

    // Calls visit(column, weighted value) for each value that is not zero.
    template <class Visit>
    __device__ void for_each(Visit visit) const {
        stored.for_each(0, 1, [&](u64 column, auto cell) {
            if (const Sum value = weighing(column, cell)) visit(column, value);
        });
    }
};

// A value enters the sums as value * scale - shift.
struct Summary {
    Sum scale = 1, shift = 0;
    double total;
};

__device__ Summary summarise(const Row& row, i64 formula) {
    Summary summary;
    i64 zeros = row.queries.width;
    double first = 0;
    if (FLOATING && formula >= COSINE) {
        double largest = 0;
        row.for_each([&](i64, double value) {
            largest = fmax(largest, fabs(value));
            if (zeros-- == row.queries.width) first = value;
        });
        int exponent;
        frexp(largest, &exponent);
        summary.scale = ldexp(1.0, -max(exponent, SMALLEST_EXPONENT));
    }
    if (FLOATING && formula == PEARSON) {
        const double width = row.queries.width, origin = zeros ? 0 : first * summary.scale;
        double offsets = 0;
        row.for_each([&](i64, double value) { offsets += value * summary.scale - origin; });
        const double mean = origin + offsets / width;
        double residue = -mean * zeros, squares = mean * mean * zeros;
        row.for_each([&](i64, double value) {
            double centred = value * summary.scale - mean;
            residue += centred;
            squares += centred * centred;
        });
        summary.total = fmax(0.0, squares - residue * residue / width);
        summary.shift = zeros ? 0 : mean;
    } else {
        Sum total = 0;
        row.for_each([&](i64, Sum value) {
            value *= summary.scale;
            total += formula < COSINE ? value : value * value;
        });
        summary.total = total;
    }
    return summary;
}

extern "C" __global__ void __launch_bounds__(THREADS)
general(Scan scan, Sink sink, Queries queries, Weighing weighing, RowShape shape) {
    const Tile tile = locate(scan, blockIdx.x);
    const bool min_based = sink.formula.kind < COSINE;
    for (int index = tile.start + threadIdx.x; index < tile.stop; index += THREADS) {
        const Row row = {{tile.block, shape, index}, queries, weighing};
        const Summary summary = summarise(row, sink.formula.kind);
        const i64 number = tile.block.first_row + row_in_block(tile.block, index);

        for (i64 first = blockIdx.y * QUERIES_AT_ONCE; first < sink.queries;
             first += gridDim.y * QUERIES_AT_ONCE) {
            const int live = min((i64)QUERIES_AT_ONCE, sink.queries - first);
            Sum sums[QUERIES_AT_ONCE] = {};
            row.for_each([&](u64 column, Sum value) {
                const Sum* others = queries.values + queries.slot(column) * sink.queries + first;
                value = value * summary.scale - summary.shift;
#pragma unroll
                for (int query = 0; query < QUERIES_AT_ONCE; ++query) {
                    if (query >= live) break;
                    Sum other = __ldg(others + query);
                    sums[query] += min_based ? (value < other ? value : other) : value * other;
                }
            });
#pragma unroll
            for (int query = 0; query < QUERIES_AT_ONCE; ++query)
                if (query < live)
                    sink.emit(first + query, sums[query], summary.total, [&] { return number; });
        }
    }
}
