// The sums of bit_planes.cu by __popc, one thread a row, for cards before sm_80.
#include "bits.cuh"
#include "scan.cuh"
#include "sink.cuh"

// `planes` is [1 + query, plane, chunk].
extern "C" __global__ void __launch_bounds__(THREADS)
bit_popcount(Scan scan, Sink sink, const uint4* planes, i64 plane_count, i64 chunks) {
    const Tile tile = locate(scan, blockIdx.x);
    for (int row = tile.start + threadIdx.x; row < tile.stop; row += THREADS) {
        const uint4* cells = tile.block.words + row * chunks;
        auto sum_of = [&](i64 entry) {
            i64 sum = 0;
            for (int plane = 0; plane < plane_count; ++plane) {
                const uint4* bits = planes + (entry * plane_count + plane) * chunks;
                sum += (i64)shared_bits(cells, bits, chunks) << plane;
            }
            return (double)sum;
        };
        auto row_number = [&] { return tile.block.first_row + tile.block.order[row]; };
        const double total = sum_of(0);
        for (i64 query = blockIdx.y; query < sink.queries; query += gridDim.y)
            sink.emit(query, sum_of(1 + query), total, row_number);
    }
}
