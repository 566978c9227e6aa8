// Element types under their NumPy names, and the conversions and comparisons between them.
//
// CuPy compiles with -ftz=true, under which C++ takes a subnormal float for zero. NumPy does not,
// so floats are widened, narrowed and compared in PTX, which that flag leaves alone.
// No CUDA header is included: they would take most of the compile time.
#pragma once

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 {
    uint16 bits;
};
struct bfloat16 {
    uint16 bits;
};

#define INLINE __device__ __forceinline__

template <typename A, typename B>
constexpr bool is_same = false;
template <typename A>
constexpr bool is_same<A, A> = true;
template <typename T>
constexpr bool is_float = is_same<T, float32> || is_same<T, float64>;
template <typename T>
constexpr bool is_signed = T(-1) < T(0);

// std::conditional_t
template <bool FIRST, typename A, typename B>
struct Choice {
    using Type = A;
};
template <typename A, typename B>
struct Choice<false, A, B> {
    using Type = B;
};
template <bool FIRST, typename A, typename B>
using Either = typename Choice<FIRST, A, B>::Type;

template <typename To, typename From>
INLINE To bit_cast(const From& value) {
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
}

// NumPy's astype.
template <typename To, typename From>
INLINE To convert(From value) {
    if constexpr (is_same<To, From>) {
        return value;
    } else if constexpr (is_same<From, float16>) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
        return convert<To>(wide);
    } else if constexpr (is_same<From, bfloat16>) {
        return convert<To>(bit_cast<float>(uint32(value.bits) << 16));
    } else if constexpr (is_same<To, bool> && is_same<From, float>) {
        uint32 flag;
        asm("set.neu.u32.f32 %0, %1, 0f00000000;" : "=r"(flag) : "f"(value));
        return flag != 0;
    } else if constexpr (is_same<To, float16> && is_same<From, double>) {
        float16 half;
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half.bits) : "d"(value));
        return half;
    } else if constexpr (is_same<To, float16>) {
        float16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(convert<float>(value)));
        return half;
    } else if constexpr (is_same<To, bfloat16>) {
        const uint32 bits = bit_cast<uint32>(convert<float>(value));
        const bool nan = (bits & 0x7fffffff) > 0x7f800000;
        return {uint16(nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};  // ties go to even
    } else if constexpr (is_same<To, double> && is_same<From, float>) {
        double wide;
        asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
        return wide;
    } else if constexpr (is_same<To, float> && is_same<From, double>) {
        float narrow;
        asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(value));
        return narrow;
    } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
        return value < 0 ? To(int64(value)) : To(uint64(value));  // wraps as a CPU does; a GPU would saturate
    } else {
        return To(value);
    }
}

template <typename T>
INLINE bool is_equal(T a, T b) {
    return a == b;
}
template <typename T>
INLINE bool is_less(T a, T b) {
    return a < b;
}
template <typename T>
INLINE bool is_less_equal(T a, T b) {
    return a <= b;
}

INLINE bool is_equal(float a, float b) {
    uint32 flag;
    asm("set.eq.u32.f32 %0, %1, %2;" : "=r"(flag) : "f"(a), "f"(b));
    return flag != 0;
}
INLINE bool is_less(float a, float b) {
    uint32 flag;
    asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(flag) : "f"(a), "f"(b));
    return flag != 0;
}
INLINE bool is_less_equal(float a, float b) {
    uint32 flag;
    asm("set.le.u32.f32 %0, %1, %2;" : "=r"(flag) : "f"(a), "f"(b));
    return flag != 0;
}
INLINE bool is_equal(float16 a, float16 b) { return is_equal(convert<float>(a), convert<float>(b)); }
INLINE bool is_equal(bfloat16 a, bfloat16 b) { return is_equal(convert<float>(a), convert<float>(b)); }

template <typename T>
INLINE T smaller(T a, T b) {
    return a < b ? a : b;
}
