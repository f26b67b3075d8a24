// Every kernel argument and struct field is 8 bytes wide, which is how launch.py packs them.
typedef long long i64;
typedef unsigned long long u64;

#define WHOLE_WARP 0xffffffffu

struct __align__(16) Candidate {
    double score;
    i64 row;
};

template <class Stored>
__device__ Stored widen(Stored value) { return value; }

// CuPy compiles with -ftz, under which a plain cast would lose subnormals.
__device__ inline double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}
