// Hopper's `wgmma`: four warps count the bits that 64 lines in their registers share with each of
// 128 rows in shared memory.
//
// ROWS: how many are held there.
#include "types.cuh"

// Rows lie in panels that are 8 chunks wide. Within each, the hardware expects chunk c of row r at
// place c ^ r % 8, which keeps its reads from meeting in a bank.
struct StagedRows {
    unsigned start;  // in shared memory, at a multiple of 1024

    // Returns at once. Without `present`, the chunk is zero.
    __device__ void copy(int row, int chunk, const uint4* from, bool present) const {
        const unsigned to = start + 16 * (8 * (chunk / 8 * ROWS + row) + (chunk ^ row) % 8);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(to), "l"(from), "r"(present ? 16 : 0) : "memory");
    }

    __device__ void await_copies() const {
        asm volatile("cp.async.wait_all; fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
    }

    // Lane 4g + t of warp w gives word t of each chunk of lines 16w + g and 16w + g + 8: for each
    // step, the first chunk's in x and y and the second's in z and w. counts[4n + 2 * line + i] is
    // then that line's with row first_row + 8n + 2t + i.
    template <int LENGTH>
    __device__ void count(int (&counts)[64], const uint4 (&lines)[LENGTH], int first_row) const {
        // In units of 16 bytes: where the rows start, and 64 from one group of 8 to the next.
        constexpr u64 SWIZZLED_PANELS = 1ull << 62 | 64ull << 32 | 1ull << 16;
        const u64 rows = SWIZZLED_PANELS | (start / 16 % (1 << 14) + 8 * first_row);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int step = 0; step < LENGTH; ++step)
            add_256_bits(counts, lines[step], rows + step / 4 * 8 * ROWS + step % 4 * 2, step > 0);
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        // Keeps the compiler from reading the counts before the wait.
#pragma unroll
        for (int n = 0; n < 64; ++n) asm volatile("" : "+r"(counts[n])::"memory");
    }

    __device__ static void add_256_bits(int (&c)[64], uint4 lines, u64 rows, int accumulate) {
#define FOUR(n) "+r"(c[n]), "+r"(c[n + 1]), "+r"(c[n + 2]), "+r"(c[n + 3])
#define SIXTEEN(n) FOUR(n), FOUR(n + 4), FOUR(n + 8), FOUR(n + 12)
        asm volatile(
            "{.reg .pred p; setp.ne.b32 p, %69, 0;"
            "wgmma.mma_async.sync.aligned.m64n128k256.s32.b1.b1.and.popc {"
            "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
            "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
            "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
            "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
            "}, {%64,%65,%66,%67}, %68, p;}"
            : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
            : "r"(lines.x), "r"(lines.y), "r"(lines.z), "r"(lines.w), "l"(rows), "r"(accumulate));
    }
};
