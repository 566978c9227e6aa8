// The vector operations that the kernels are written in, for any little-endian CPU, through the compiler's
// generic vectors: NEON on ARM, SSE2 on x86. A wider vector is several such 128-bit lanes side by side.
#include "decode/simd/ops.hpp"

#if defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#ifdef __clang__
#define RECIO_SHUFFLE(Type, a, b, ...) V(__builtin_shufflevector(Type(a), Type(b), __VA_ARGS__))
#else
#define RECIO_SHUFFLE(Type, a, b, ...) V(__builtin_shuffle(Type(a), Type(b), Type{__VA_ARGS__}))
#endif

namespace recio {
namespace {

using V = int32_t __attribute__((vector_size(16)));
using U32 = uint32_t __attribute__((vector_size(16)));
using I16 = int16_t __attribute__((vector_size(16)));
using U16 = uint16_t __attribute__((vector_size(16)));
using U8 = uint8_t __attribute__((vector_size(16)));
constexpr int kVectorLanes = 1, kLoadLanes = 1;

V load(const void* p) {
    V a;
    std::memcpy(&a, p, 16);
    return a;
}
void store(void* p, V a) { std::memcpy(p, &a, 16); }
V splat16(int a) { return V(I16{} + int16_t(a)); }
V splat32(int a) { return V{} + a; }
// Sums and products wrap around.
V add16(V a, V b) { return V(U16(a) + U16(b)); }
V add32(V a, V b) { return V(U32(a) + U32(b)); }
V sub32(V a, V b) { return V(U32(a) - U32(b)); }
V multiply16(V a, V b) { return V(U16(a) * U16(b)); }
V shift_right16(V a, int n) { return V(I16(a) >> n); }
V shift_right32(V a, int n) { return a >> n; }
V shift_left32(V a, int n) { return V(U32(a) << n); }

// Interleave the lower or the upper halves of two lanes.
V low8(V a, V b) { return RECIO_SHUFFLE(U8, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23); }
V high8(V a, V b) { return RECIO_SHUFFLE(U8, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31); }
V low16(V a, V b) { return RECIO_SHUFFLE(I16, a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
V high16(V a, V b) { return RECIO_SHUFFLE(I16, a, b, 4, 12, 5, 13, 6, 14, 7, 15); }
V low32(V a, V b) { return RECIO_SHUFFLE(V, a, b, 0, 4, 1, 5); }
V high32(V a, V b) { return RECIO_SHUFFLE(V, a, b, 2, 6, 3, 7); }
V low64(V a, V b) { return RECIO_SHUFFLE(V, a, b, 0, 1, 4, 5); }
V high64(V a, V b) { return RECIO_SHUFFLE(V, a, b, 2, 3, 6, 7); }

// dot: each 32 bits get the sum of the products of their two 16-bit values.
// pack32, pack16: `a` then `b`, saturated to signed 16 bits or to unsigned 8.
// clamp16: to 0..255.  look_up: byte i is table[indices[i]], or 0 for an index of 128.
#if defined(__aarch64__)
V dot(V a, V b) {
    const int16x8_t x = int16x8_t(a), y = int16x8_t(b);
    return V(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
V multiply_high16(V a, V b) { return V(vshrq_n_s16(vqdmulhq_s16(int16x8_t(a), int16x8_t(b)), 1)); }
V pack32(V a, V b) { return V(vqmovn_high_s32(vqmovn_s32(int32x4_t(a)), int32x4_t(b))); }
V pack16(V a, V b) { return V(vqmovun_high_s16(vqmovun_s16(int16x8_t(a)), int16x8_t(b))); }
V look_up(const uint8_t* table, V indices) { return V(vqtbl1q_u8(vld1q_u8(table), uint8x16_t(indices))); }
#elif defined(__SSE2__)
V dot(V a, V b) { return V(_mm_madd_epi16(__m128i(a), __m128i(b))); }
V multiply_high16(V a, V b) { return V(_mm_mulhi_epi16(__m128i(a), __m128i(b))); }
V pack32(V a, V b) { return V(_mm_packs_epi32(__m128i(a), __m128i(b))); }
V pack16(V a, V b) { return V(_mm_packus_epi16(__m128i(a), __m128i(b))); }
V look_up(const uint8_t* table, V indices) {  // only ever asked for pairs of neighbours, widened
    auto pair = [&](int i) { return int32_t(table[indices[i] & 15] | table[(indices[i] & 15) + 1] << 16); };
    return V{pair(0), pair(1), pair(2), pair(3)};
}
#else
#error "recio's vector code supports x86-64 and 64-bit ARM"
#endif

V add_dot(V sum, V a, V b) { return add32(sum, dot(a, b)); }
V clamp16(V a) { return low8(pack16(a, a), V{}); }

// Transposes the 4 x 4 bytes of a lane.
V transpose_bytes(V a) {
    a = low8(a, high64(a, a));
    return low8(a, high64(a, a));
}

// Stores the first 8 bytes of every lane side by side at `first`, and the last 8 at `second`.
void store_halves(V a, uint8_t* first, uint8_t* second) {
    std::memcpy(first, &a, 8);
    std::memcpy(second, reinterpret_cast<const uint8_t*>(&a) + 8, 8);
}

// Stores the result of pack32(a, b) as saturated bytes: all of `a`, then all of `b`.
void store_narrow(V a, uint8_t* out) {
    a = pack16(a, a);
    std::memcpy(out, &a, 8);
}

// Loads kLoadLanes * 16 bytes at each offset, and picks a byte for every 16 bits.
V load_shuffled(const uint8_t* row, const int32_t* offsets, V shuffle) { return look_up(row + offsets[0], shuffle); }

// Lane i gets the 8 bytes at offsets[4 * i], widened.
V load_eights(const uint8_t* row, const int32_t* offsets) { return low8(load(row + offsets[0]), V{}); }

// The place of the first 0xFF byte, or the vector's size.
int find_ff(V a) {
    const V found = V(U8(a) == 0xFF);
    uint64_t words[2];
    std::memcpy(words, &found, 16);
    return words[0] ? __builtin_ctzll(words[0]) / 8 : words[1] ? 8 + __builtin_ctzll(words[1]) / 8 : 16;
}

// A vector of float32 values, in * scale + bias.
V normalize(const uint8_t* in, const float* scale, const float* bias) {
    using F = float __attribute__((vector_size(16)));
    const F values = __builtin_convertvector(low16(low8(load(in), V{}), V{}), F);
    return V(values * F(load(scale)) + F(load(bias)));
}

// A vector of float16 values.
V halves_of(const float* p) {
#if defined(__aarch64__)
    return V(vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(p)), vld1q_f32(p + 4)));
#else
    uint16_t halves[8];
    for (int i = 0; i < 8; ++i) halves[i] = to_float16(p[i]);
    return load(halves);
#endif
}

// An aligned store that need not pass through the cache.
void stream(void* p, V a) { store(p, a); }
void finish_stores() {}

}  // namespace
}  // namespace recio

#define RECIO_SIMD_OPS portable_ops
#define RECIO_SIMD_OPS_NAME "portable"
#include "decode/simd/assemble.inl"
