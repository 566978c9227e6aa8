// Comparisons and logical operators over broadcast operands.
#include "_core/_layout.cuh"

// A 65-bit integer, in which int64 and uint64 compare exactly.
struct int65 {
    bool negative;
    uint64 low;

    template <typename T>
    INLINE explicit int65(T value) : negative(is_signed<T> && int64(value) < 0), low(value) {}
    INLINE bool operator==(int65 b) const { return negative == b.negative && low == b.low; }
    INLINE bool operator<(int65 b) const { return negative == b.negative ? low < b.low : negative; }
    INLINE bool operator<=(int65 b) const { return !(b < *this); }
};

// The host turns greater and greater_equal round, and logical_xor is NOT_EQUAL on bool.
enum Test { EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, AND, OR };

template <Test TEST, typename Common, typename A, typename B>
INLINE bool holds(A first, B second) {
    const Common a = convert<Common>(first), b = convert<Common>(second);
    if constexpr (TEST == EQUAL)
        return is_equal(a, b);
    else if constexpr (TEST == NOT_EQUAL)
        return !is_equal(a, b);
    else if constexpr (TEST == LESS)
        return is_less(a, b);
    else if constexpr (TEST == LESS_EQUAL)
        return is_less_equal(a, b);
    else if constexpr (TEST == AND)
        return a & b;
    else
        return a | b;
}

template <typename A, typename B, typename Out>
struct CompareArgs {
    const typename A::Type* a_base;
    const typename B::Type* b_base;
    bool* out_base;
    int64 count;
    A a;
    B b;
    Out out;
};

// Launch:  as `fill` says.
// Writes:  every element of `out`, once. It may be one of the inputs.
// Matches: NumPy exactly, given a `Common` type that compares as NumPy's promoted type does.
template <Test TEST, typename Common, typename A, typename B, typename Out, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) compare(const CompareArgs<A, B, Out> p) {
    fill<N, DEPTH>(
        p.out, p.out_base, p.count,
        [&](int64 first) {
            const auto a = p.a.template load<N>(p.a_base, first);
            const auto b = p.b.template load<N>(p.b_base, first);
            Run<bool, N> result;
#pragma unroll
            for (int k = 0; k < N; ++k) result[k] = holds<TEST, Common>(a[k], b[k]);
            return result;
        },
        [&](int64 i) { return holds<TEST, Common>(p.a.at(p.a_base, i), p.b.at(p.b_base, i)); });
}
