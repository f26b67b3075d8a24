// Counting shared bits. A packed row is a run of 16-byte chunks.
#include "types.cuh"

__device__ inline int shared_bits(const uint4* first, const uint4* second, int chunks) {
    int count = 0;
    for (int chunk = 0; chunk < chunks; ++chunk) {
        uint4 a = __ldg(first + chunk), b = __ldg(second + chunk);
        count += __popc(a.x & b.x) + __popc(a.y & b.y) + __popc(a.z & b.z) + __popc(a.w & b.w);
    }
    return count;
}

__device__ inline int4 mma_256_bits(uint4 a, unsigned b0, unsigned b1, int4 c) {
#if __CUDA_ARCH__ >= 800
    int4 d;
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=r"(d.x), "=r"(d.y), "=r"(d.z), "=r"(d.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1),
          "r"(c.x), "r"(c.y), "r"(c.z), "r"(c.w));
    return d;
#else
    __trap();  // older cards run bit_popcount.cu
    return c;
#endif
}

// One step of the tensor cores: 16 lines against 8, over 512 bits. Lane 4g + t gives chunk t of
// lines g (`upper`) and g + 8 (`lower`) and of the other side's line g. Both sides spread their
// bits over the lanes alike, which is all that a count needs. The lane gets `counts` plus the
// shared bits of (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
__device__ inline int4 add_shared_bits(int4 counts, uint4 upper, uint4 lower, uint4 other) {
    counts = mma_256_bits({upper.x, lower.x, upper.y, lower.y}, other.x, other.y, counts);
    return mma_256_bits({upper.z, lower.z, upper.w, lower.w}, other.z, other.w, counts);
}
