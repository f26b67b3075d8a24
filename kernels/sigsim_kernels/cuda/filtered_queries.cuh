// The queries of the filter kernels. They are placed in order of their totals, so that those of one
// warp rule out the same tiles.
#include "types.cuh"

struct Queries {
    const uint4* words;  // [place, chunk]
    i64 chunks;
    const int* order;    // the query in each place
    const int* losses;   // by place: what a query can share beyond its bits; null for plain bits
    short2* least;       // [total, place], from least_shared.cu
    i64 last_total;      // of `least`; it stands for all larger totals too

    // Counts only: CSR, by query.
    const unsigned* values;
    const u64* columns;
    const i64* starts;
};
