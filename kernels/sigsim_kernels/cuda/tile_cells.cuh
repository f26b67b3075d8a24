// The 32-bit cells of dense_tiles.cu. VALUES_A_CELL picks their kind.
//
// 4: bytes. Their absolute differences add up in one instruction, and I = (Q + T - L1) / 2.
// 2: weighted values in float16, scaled into its range. Tensor cores (sm_80) add their minima.
// 1: weighted values in float32.
#include "types.cuh"

#define BYTES (VALUES_A_CELL == 4)
#define HALVES (VALUES_A_CELL == 2)

template <class Item, int COUNT>
struct alignas(sizeof(Item) * COUNT < 16 ? sizeof(Item) * COUNT : 16) Vector {
    Item at[COUNT];
};
typedef Vector<unsigned, 4> Cells;

#if BYTES
typedef unsigned CellSum;
typedef Cells Loaded;
#else
typedef float CellSum;
typedef Vector<Value, 4 * VALUES_A_CELL> Loaded;
#endif

// Four cells' values from a column on, with zeros beyond the row's end.
__device__ inline Loaded load(const Value* row, int column, int width, bool aligned) {
    Loaded loaded = {};
    if (aligned) return column < width ? *(const Loaded*)(row + column) : loaded;
#pragma unroll
    for (int index = 0; index < 4 * VALUES_A_CELL; ++index) {
        if (column + index >= width) break;
#if BYTES
        loaded.at[index / 4] |= (unsigned)row[column + index] << 8 * (index % 4);
#else
        loaded.at[index] = row[column + index];
#endif
    }
    return loaded;
}

__device__ inline unsigned add_differences(unsigned sum, unsigned a, unsigned b) {
    asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

// One of the loaded cells, whose values join the row's total. `weigh(place, value)` gives a float.
template <class Weigh>
__device__ inline unsigned cell_of(const Loaded& loaded, int index, Weigh weigh, float scale,
                                   CellSum& total) {
#if BYTES
    total = add_differences(total, loaded.at[index], 0);
    return loaded.at[index];
#elif HALVES
    const float low = weigh(2 * index, loaded.at[2 * index]);
    const float high = weigh(2 * index + 1, loaded.at[2 * index + 1]);
    total += low + high;
    unsigned cell;  // a value may become infinite, but the query's is then the minimum anyway
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(cell) : "f"(high * scale), "f"(low * scale));
    return cell;
#else
    const float value = weigh(index, loaded.at[index]);
    total += value;
    return __float_as_uint(value);
#endif
}

// Adds a row's cell against those of four queries to their four sums. For the whole warp.
__device__ inline void add_pairs(CellSum* sums, unsigned ours, const Cells& theirs) {
#if HALVES
    unsigned least[4];
#pragma unroll
    for (int n = 0; n < 4; ++n)
        asm("min.f16x2 %0, %1, %2;" : "=r"(least[n]) : "r"(ours), "r"(theirs.at[n]));
    // The product with this matrix of ones and zeros gives each lane its own cells' sums.
    const unsigned ones = 0x3c003c00, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(least[0]), "r"(least[2]), "r"(least[1]), "r"(least[3]),
          "r"(g == 2 * t ? ones : 0), "r"(g == 2 * t + 1 ? ones : 0));
#else
#pragma unroll
    for (int n = 0; n < 4; ++n) {
#if BYTES
        sums[n] = add_differences(sums[n], ours, theirs.at[n]);
#else
        sums[n] += fminf(__uint_as_float(ours), __uint_as_float(theirs.at[n]));
#endif
    }
#endif
}

// Bounds on the true sums of rows of floats, given the sums of their cells.
struct Bounds {
    double total_factor, shared_factor, shared_excess;

    __device__ Bounds(int width, double scale) {
        // Each addition and cast in float32 errs by 2^-24 of the sum, or flushes a subnormal. A
        // cast to float16 errs by 2^-11, or by less than 2^-20 outright; a tensor core's
        // addition by 2^-21.
        const double error = 1.1 * (width + 8) * 0x1p-24;
        total_factor = 1 - error;
        shared_factor = (1 + (HALVES ? 1.1 * 0x1p-11 + 4 * error : error)) / scale;
        shared_excess = width * (0x1p-125 + (HALVES ? 0x1p-20 / scale : 0));
    }
    __device__ double least_total(double total) const { return total * total_factor; }
    __device__ double most_shared(double sum) const { return sum * shared_factor + shared_excess; }
};
