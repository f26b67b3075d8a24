// A row of a block of any layout.
//
// LAYOUT: PACKED, DENSE (windows too) or CSR. Value, Column: the block's types.
#include "scan.cuh"

enum { PACKED, DENSE, CSR };

// In words of a packed row, or cells of a dense one.
struct RowShape {
    i64 length, stride;
};

// Packed rows are stored in the order of their totals.
__device__ inline i64 row_in_block(const Block& block, i64 index) {
    return LAYOUT == PACKED ? block.order[index] : index;
}

struct StoredRow {
    const Value* cells;
    const Column* columns;
    i64 length;

    __device__ StoredRow(const Block& block, RowShape shape, i64 index) {
        const bool listed = LAYOUT == CSR || (LAYOUT == DENSE && block.starts);
        const i64 start = listed ? block.starts[index] : index * shape.stride;
        cells = (const Value*)(LAYOUT == PACKED ? block.words : block.values) + start;
        columns = (const Column*)block.columns + start;
        length = LAYOUT == CSR ? block.starts[index + 1] - start : shape.length;
    }

    // Calls visit(column, value) for what one in every `step` words, cells or entries holds.
    template <class Visit>
    __device__ void for_each(int first, int step, Visit visit) const {
        for (i64 place = first; place < length; place += step) {
            if constexpr (LAYOUT == PACKED) {
                for (unsigned bits = cells[place]; bits; bits &= bits - 1)
                    visit(32 * place + __ffs(bits) - 1, 1);
            } else {
                visit(LAYOUT == CSR ? columns[place] : place, cells[place]);
            }
        }
    }

    __device__ Value at(int column) const {
        if constexpr (LAYOUT == PACKED) {
            return (unsigned)__ldg(cells + column / 32) >> column % 32 & 1;
        } else if constexpr (LAYOUT == DENSE) {
            return __ldg(cells + column);
        } else {
            int low = 0;
            for (int high = length; low < high;) {
                const int middle = (low + high) / 2;
                if (columns[middle] < column) low = middle + 1;
                else high = middle;
            }
            return low < length && columns[low] == column ? cells[low] : 0;
        }
    }
};
