// The vector operations of portable.cpp, in AVX2.
#include <immintrin.h>

#include "decode/simd/ops.hpp"

namespace recio {
namespace {

using V = __m256i;
constexpr int kVectorLanes = 2, kLoadLanes = 1;

V load(const void* p) { return _mm256_loadu_si256(static_cast<const V*>(p)); }
void store(void* p, V a) { _mm256_storeu_si256(static_cast<V*>(p), a); }
V splat16(int a) { return _mm256_set1_epi16(short(a)); }
V splat32(int a) { return _mm256_set1_epi32(a); }
V add16(V a, V b) { return _mm256_add_epi16(a, b); }
V add32(V a, V b) { return _mm256_add_epi32(a, b); }
V sub32(V a, V b) { return _mm256_sub_epi32(a, b); }
V multiply16(V a, V b) { return _mm256_mullo_epi16(a, b); }
V multiply_high16(V a, V b) { return _mm256_mulhi_epi16(a, b); }
V dot(V a, V b) { return _mm256_madd_epi16(a, b); }
V add_dot(V sum, V a, V b) { return add32(sum, dot(a, b)); }
V shift_right16(V a, int n) { return _mm256_srai_epi16(a, n); }
V shift_right32(V a, int n) { return _mm256_srai_epi32(a, n); }
V shift_left32(V a, int n) { return _mm256_slli_epi32(a, n); }
V clamp16(V a) { return _mm256_min_epi16(_mm256_max_epi16(a, splat16(0)), splat16(255)); }
V pack32(V a, V b) { return _mm256_packs_epi32(a, b); }
V pack16(V a, V b) { return _mm256_packus_epi16(a, b); }
V low8(V a, V b) { return _mm256_unpacklo_epi8(a, b); }
V high8(V a, V b) { return _mm256_unpackhi_epi8(a, b); }
V low16(V a, V b) { return _mm256_unpacklo_epi16(a, b); }
V high16(V a, V b) { return _mm256_unpackhi_epi16(a, b); }
V low32(V a, V b) { return _mm256_unpacklo_epi32(a, b); }
V high32(V a, V b) { return _mm256_unpackhi_epi32(a, b); }
V low64(V a, V b) { return _mm256_unpacklo_epi64(a, b); }
V high64(V a, V b) { return _mm256_unpackhi_epi64(a, b); }

V transpose_bytes(V a) {
    return _mm256_shuffle_epi8(
        a, _mm256_broadcastsi128_si256(_mm_set_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400)));
}

void store_halves(V a, uint8_t* first, uint8_t* second) {
    a = _mm256_permute4x64_epi64(a, 0xD8);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(first), _mm256_castsi256_si128(a));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(second), _mm256_extracti128_si256(a, 1));
}

void store_narrow(V a, uint8_t* out) {
    a = _mm256_permutevar8x32_epi32(pack16(a, a), _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(a));
}

V load_shuffled(const uint8_t* row, const int32_t* offsets, V shuffle) {
    auto lane = [&](int i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(row + offsets[i])); };
    return _mm256_shuffle_epi8(_mm256_set_m128i(lane(1), lane(0)), shuffle);
}

V load_eights(const uint8_t* row, const int32_t* offsets) {
    auto eight = [&](int lane) { return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(row + offsets[4 * lane])); };
    return _mm256_cvtepu8_epi16(_mm_unpacklo_epi64(eight(0), eight(1)));
}

int find_ff(V a) { return int(_tzcnt_u32(unsigned(_mm256_movemask_epi8(_mm256_cmpeq_epi8(a, splat32(-1)))))); }

V normalize(const uint8_t* in, const float* scale, const float* bias) {
    const __m256 values =
        _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(in))));
    return _mm256_castps_si256(_mm256_add_ps(_mm256_mul_ps(values, _mm256_loadu_ps(scale)), _mm256_loadu_ps(bias)));
}

V halves_of(const float* p) {
    return _mm256_set_m128i(_mm256_cvtps_ph(_mm256_loadu_ps(p + 8), _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(_mm256_loadu_ps(p), _MM_FROUND_TO_NEAREST_INT));
}

void stream(void* p, V a) { _mm256_stream_si256(static_cast<V*>(p), a); }
void finish_stores() { _mm_sfence(); }

}  // namespace
}  // namespace recio

#define RECIO_SIMD_OPS avx2_ops
#define RECIO_SIMD_OPS_NAME "avx2"
#include "decode/simd/assemble.inl"
