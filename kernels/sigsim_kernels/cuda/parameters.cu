// Appended to a user's kernel, SIGSIM_KERNEL, to learn the types of its parameters; see users_kernel.py.
namespace sigsim_probe {

// NumPy's kind of a type, or 0 for one that it is not sure to have.
template <class T> struct Kind { static constexpr int code = 0; };
template <class T> struct Kind<const T> : Kind<T> {};
#define SIGSIM_KIND(T, KIND) \
    template <> struct Kind<T> { static constexpr int code = KIND << 8 | sizeof(T); };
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

template <class T> struct Parameter { static constexpr int code = Kind<T>::code; };
template <class T> struct Parameter<T*> { static constexpr int code = 1 << 16 | Kind<T>::code; };
template <class T> struct Parameter<T* __restrict__> : Parameter<T*> {};

template <class... Types>
__device__ void describe(void (*)(Types...), int* codes) {
    const int found[] = {sizeof...(Types), Parameter<Types>::code...};
    for (int n = 0; n <= found[0]; ++n) codes[n] = found[n];
}

}  // namespace sigsim_probe

extern "C" __global__ void sigsim_parameters(int* codes) {
    sigsim_probe::describe((decltype(&SIGSIM_KERNEL)) nullptr, codes);
}
