// A target's stored value as it enters the sums, whose type is Sum.
#include "types.cuh"

[[maybe_unused]] constexpr bool FLOATING = Sum(0.5) != 0;

struct Weighing {
    const Sum* weights;  // null if all are 1
    i64 presence;

    template <class Stored>
    __device__ Sum operator()(u64 column, Stored stored) const {
        const Sum value = presence ? Sum(widen(stored) != 0) : Sum(widen(stored));
        return weights ? value * __ldg(weights + column) : value;
    }
};
