// One launch covers many blocks of one layout. Their rows are cut into tiles, numbered through.
#include "types.cuh"

// What a layout lacks is null.
struct Block {
    const void *values, *columns;  // dense, windows or CSR
    const i64* starts;  // CSR's, or those of the windows that a filter has left
    const uint4* words;  // packed bits or the filter of counts, sorted by `totals`
    const int *totals, *order;
    i64 rows, first_row, first_tile;
};

// Visits the first `span` rows of one tile in every `stride`. A whole scan has stride 1.
struct Scan {
    const Block* blocks;
    i64 block_count, tile_count, stride, span;
};

struct Tile {
    Block block;
    int start, stop;
    const Block* stored;  // for fields that are needed too rarely to hold in registers
};

__device__ inline Tile locate(const Scan& scan, i64 visit) {
    i64 tile = visit * scan.stride;
    if (scan.stride > 1) {
        // Jitter, lest the stride keep landing on the same place in blocks of equal size.
        unsigned choices = min(scan.stride, scan.tile_count - tile);
        tile += __umulhi((unsigned)visit * 2654435761u, choices);
    }
    int low = 0, high = scan.block_count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (scan.blocks[middle].first_tile <= tile) low = middle;
        else high = middle - 1;
    }
    Block block = scan.blocks[low];
    i64 start = (tile - block.first_tile) * TILE_ROWS;
    return {block, (int)start, (int)min(start + scan.span, block.rows), scan.blocks + low};
}
