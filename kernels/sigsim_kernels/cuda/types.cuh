// Every kernel argument and struct field is 8 bytes wide, which is how launch.py packs them.
typedef long long i64;
typedef unsigned long long u64;

#define WHOLE_WARP 0xffffffffu

struct __align__(16) Candidate {
    double score;
    i64 row;
};
