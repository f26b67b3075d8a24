// Appended to a user's kernel, SIGSIM_KERNEL, to learn the types of its parameters.
// See users_kernel.py. Every name has a prefix, to keep clear of the user's macros.

// NumPy's kind of a type, or 0 for one that it is not sure to have.
template <class SigsimType>
struct SigsimKind { static constexpr int sigsim_code = 0; };
template <class SigsimType>
struct SigsimKind<const SigsimType> : SigsimKind<SigsimType> {};
#define SIGSIM_KIND(TYPE, LETTER) \
    template <>                   \
    struct SigsimKind<TYPE> { static constexpr int sigsim_code = LETTER << 8 | sizeof(TYPE); };
SIGSIM_KIND(bool, 'b')
SIGSIM_KIND(signed char, 'i')
SIGSIM_KIND(short, 'i')
SIGSIM_KIND(int, 'i')
SIGSIM_KIND(long, 'i')
SIGSIM_KIND(long long, 'i')
SIGSIM_KIND(unsigned char, 'u')
SIGSIM_KIND(unsigned short, 'u')
SIGSIM_KIND(unsigned, 'u')
SIGSIM_KIND(unsigned long, 'u')
SIGSIM_KIND(unsigned long long, 'u')
SIGSIM_KIND(float, 'f')
SIGSIM_KIND(double, 'f')

template <class SigsimType>
struct SigsimParameter { static constexpr int sigsim_code = SigsimKind<SigsimType>::sigsim_code; };
template <class SigsimType>
struct SigsimParameter<SigsimType*> {
    static constexpr int sigsim_code = 1 << 16 | SigsimKind<SigsimType>::sigsim_code;
};
template <class SigsimType>
struct SigsimParameter<SigsimType* __restrict__> : SigsimParameter<SigsimType*> {};

template <class... SigsimTypes>
__device__ void sigsim_describe(void (*)(SigsimTypes...), int* sigsim_codes) {
    const int sigsim_found[] = {sizeof...(SigsimTypes), SigsimParameter<SigsimTypes>::sigsim_code...};
    memcpy(sigsim_codes, sigsim_found, sizeof(sigsim_found));
}

extern "C" __global__ void sigsim_parameters(int* sigsim_codes) {
    sigsim_describe((decltype(&SIGSIM_KERNEL)) nullptr, sigsim_codes);
}
