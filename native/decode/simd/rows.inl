// Conversions of one row of pixels. The plain loops are left to the compiler's vectoriser.

// 3 * near + far for one vector of samples, as two vectors of 16-bit values.
void column_sums(const uint8_t* near, const uint8_t* far, V sums[2]) {
    const V a = load(near), b = load(far), zero = splat32(0), three = splat16(3);
    sums[0] = add16(multiply16(low8(a, zero), three), low8(b, zero));
    sums[1] = add16(multiply16(high8(a, zero), three), high8(b, zero));
}

void blend_chroma(const uint8_t* near, const uint8_t* far, int count, int bias, uint8_t* out) {
    for (int at = 0; at < count; at += kVectorBytes) {
        V sums[2];
        column_sums(near + at, far + at, sums);
        for (V& sum : sums) sum = shift_right16(add16(sum, splat16(bias / 4)), 2);
        store(out + at, pack16(sums[0], sums[1]));
    }
}

void double_chroma(const uint8_t* __restrict near, const uint8_t* __restrict far, int count, int even_bias,
                   int odd_bias, uint8_t* __restrict out) {
    for (int start = 0; start < count; start += kVectorBytes, near += kVectorBytes, far += kVectorBytes) {
        uint16_t pairs[kVectorBytes];
        for (int i = 0; i < kVectorBytes; ++i) {
            const uint16_t here = uint16_t(9 * near[i] + 3 * far[i]);
            const uint16_t even = uint16_t(here + 3 * near[i - 1] + far[i - 1] + uint16_t(even_bias)) >> 4;
            const uint16_t odd = uint16_t(here + 3 * near[i + 1] + far[i + 1] + uint16_t(odd_bias)) >> 4;
            pairs[i] = uint16_t(even | odd << 8);
        }
        std::memcpy(out + 2 * start, pairs, sizeof pairs);
    }
}

// libjpeg's 16-bit factors, each split into a whole part and a remainder that fits in 16 bits.
void to_rgb(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, int count, uint8_t* const* rgb) {
    uint8_t *out_r = rgb[0], *out_g = rgb[1], *out_b = rgb[2];
    const V zero = splat32(0), half = splat32(32768);
    auto scaled = [](V twice, int factor) {
        return shift_right16(add16(multiply_high16(twice, splat16(factor)), splat16(1)), 1);
    };
    for (int at = 0; at < count; at += kVectorBytes) {
        const V all_y = load(luma + at), all_cb = load(blue + at), all_cr = load(red + at);
        V r[2], g[2], b[2];
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
            auto widen = [&](V bytes) { return i ? high8(bytes, zero) : low8(bytes, zero); };
            const V y = widen(all_y), cb = add16(widen(all_cb), splat16(-128)),
                    cr = add16(widen(all_cr), splat16(-128));
            const V cb2 = add16(cb, cb), green = factors(-22554, 65536 - 46802);
            r[i] = add16(add16(y, cr), scaled(add16(cr, cr), 91881 - 65536));
            b[i] = add16(add16(y, cb2), scaled(cb2, 116130 - 131072));
            g[i] = add16(add16(y, multiply16(cr, splat16(-1))),
                         pack32(shift_right32(add_dot(half, low16(cb, cr), green), 16),
                                shift_right32(add_dot(half, high16(cb, cr), green), 16)));
        }
        store(out_r + at, pack16(r[0], r[1]));
        store(out_g + at, pack16(g[0], g[1]));
        store(out_b + at, pack16(b[0], b[1]));
    }
}

void to_gray(const uint8_t* const* rgb, int count, uint8_t* __restrict out) {
    const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
    for (int i = 0; i < count; ++i) out[i] = uint8_t(gray_of(r[i], g[i], b[i]));
}

void deinterleave(const uint8_t* __restrict in, int channels, int count, uint8_t* const* planes) {
    if (channels == 3) {
        uint8_t* __restrict r = planes[0], * __restrict g = planes[1], * __restrict b = planes[2];
        for (int i = 0; i < count; ++i) r[i] = in[3 * i], g[i] = in[3 * i + 1], b[i] = in[3 * i + 2];
        return;
    }
    for (int c = 0; c < channels; ++c)
        for (int i = 0; i < count; ++i) planes[c][i] = in[channels * i + c];
}

void interleave(const uint8_t* const* planes, int channels, int count, uint8_t* __restrict out) {
    if (channels == 3) {
        const uint8_t *r = planes[0], *g = planes[1], *b = planes[2];
        for (int start = 0; start < count; start += kVectorBytes)
#pragma GCC unroll 1  // GCC would unroll 16 turns before it vectorises, and leave them scalar
            for (int i = start; i < start + kVectorBytes; ++i)
                out[3 * i] = r[i], out[3 * i + 1] = g[i], out[3 * i + 2] = b[i];
        return;
    }
    for (int c = 0; c < channels; ++c)
        for (int i = 0; i < count; ++i) out[channels * i + c] = planes[c][i];
}

void reverse(const uint8_t* __restrict in, int count, uint8_t* __restrict out) {
    int done = 0;
    for (; count - done >= 16; done += 16)
        for (int i = 0; i < 16; ++i) out[done + i] = in[count - done - 1 - i];
    for (; done < count; ++done) out[done] = in[count - done - 1];
}

// One cache line of output.
template <DType Type>
__attribute__((always_inline)) inline void convert_line(const uint8_t* in, const float* scale, const float* bias,
                                                        V line[64 / kVectorBytes]) {
    constexpr int kCount = Type == kFloat32 ? 16 : 32;
    float values[kCount];
    for (int i = 0; i < kCount; i += kVectorBytes / 4) store(values + i, normalize(in + i, scale + i, bias + i));
    if (Type == kFloat32) std::memcpy(line, values, 64);
    for (int i = 0; Type == kFloat16 && i < 64 / kVectorBytes; ++i) line[i] = halves_of(values + i * kVectorBytes / 2);
    if (Type == kBfloat16) {
        uint16_t rounded[kCount];
        for (int i = 0; i < kCount; ++i) rounded[i] = to_bfloat16(values[i]);
        std::memcpy(line, rounded, 64);
    }
}

template <DType Type>
void store_floats(const uint8_t* in, const float* scale, const float* bias, int count, uint8_t* out) {
    constexpr int kSize = Type == kFloat32 ? 4 : 2, kCount = 64 / kSize;
    V line[64 / kVectorBytes];
    auto store_part = [&](int at, int length) {
        convert_line<Type>(in + at, scale + at, bias + at, line);
        std::memcpy(out + at * kSize, line, size_t(length) * kSize);
    };
    int at = lesser(int(-reinterpret_cast<uintptr_t>(out) & 63) / kSize, count);
    if (at) store_part(0, at);
    for (; count - at >= kCount; at += kCount) {
        V whole[64 / kVectorBytes];
        convert_line<Type>(in + at, scale + at, bias + at, whole);
        for (int i = 0; i < 64 / kVectorBytes; ++i) stream(out + at * kSize + i * kVectorBytes, whole[i]);
    }
    if (at < count) store_part(at, count - at);
}

void store_row(const uint8_t* in, const float* scale, const float* bias, int count, DType dtype, uint8_t* out) {
    switch (dtype) {
        case kFloat32:
            return store_floats<kFloat32>(in, scale, bias, count, out);
        case kFloat16:
            return store_floats<kFloat16>(in, scale, bias, count, out);
        case kBfloat16:
            return store_floats<kBfloat16>(in, scale, bias, count, out);
        case kUint8:
            std::memcpy(out, in, count);
    }
}
