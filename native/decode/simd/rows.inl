// Conversions of one row of pixels. The plain loops are left to the compiler's vectoriser.

// Works out 3 * near + far for one vector of samples, as two vectors of 16-bit values.
void column_sums(const uint8_t* near, const uint8_t* far, Vector sums[2]) {
    const Vector near_bytes = load(near);
    const Vector far_bytes = load(far);
    const Vector zero = splat32(0);
    const Vector three = splat16(3);
    sums[0] = add16(multiply16(low8(near_bytes, zero), three), low8(far_bytes, zero));
    sums[1] = add16(multiply16(high8(near_bytes, zero), three), high8(far_bytes, zero));
}

void blend_chroma(const uint8_t* near, const uint8_t* far, int count, int bias, uint8_t* out) {
    for (int at = 0; at < count; at += kVectorBytes) {
        Vector sums[2];
        column_sums(near + at, far + at, sums);
        for (Vector& sum : sums) sum = shift_right16(add16(sum, splat16(bias / 4)), 2);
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

// Each of libjpeg's factors is split into a whole number, which is done by adding, and a rest that fits in 16 bits.
void to_rgb(const uint8_t* luma_row, const uint8_t* cb_row, const uint8_t* cr_row, int count, uint8_t* const* rgb) {
    constexpr int kOne = 1 << 16;
    uint8_t* out_r = rgb[0];
    uint8_t* out_g = rgb[1];
    uint8_t* out_b = rgb[2];
    const Vector zero = splat32(0);
    const Vector rounding = splat32(kOne / 2);
    // Multiplies half of `doubled` by `factor` / kOne, and rounds.
    auto scaled = [](Vector doubled, int factor) {
        return shift_right16(add16(multiply_high16(doubled, splat16(factor)), splat16(1)), 1);
    };
    for (int at = 0; at < count; at += kVectorBytes) {
        const Vector luma_bytes = load(luma_row + at);
        const Vector cb_bytes = load(cb_row + at);
        const Vector cr_bytes = load(cr_row + at);
        Vector r[2], g[2], b[2];
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
            auto widen = [&](Vector bytes) { return half ? high8(bytes, zero) : low8(bytes, zero); };
            const Vector luma = widen(luma_bytes);
            const Vector cb = add16(widen(cb_bytes), splat16(-128));
            const Vector cr = add16(widen(cr_bytes), splat16(-128));
            const Vector doubled_cb = add16(cb, cb);
            const Vector green_factors = factors(kGreenPerCb, kGreenPerCr + kOne);
            r[half] = add16(add16(luma, cr), scaled(add16(cr, cr), kRedPerCr - kOne));
            b[half] = add16(add16(luma, doubled_cb), scaled(doubled_cb, kBluePerCb - 2 * kOne));
            const Vector green_rest = pack32(shift_right32(add_dot(rounding, low16(cb, cr), green_factors), 16),
                                             shift_right32(add_dot(rounding, high16(cb, cr), green_factors), 16));
            g[half] = add16(add16(luma, multiply16(cr, splat16(-1))), green_rest);
        }
        store(out_r + at, pack16(r[0], r[1]));
        store(out_g + at, pack16(g[0], g[1]));
        store(out_b + at, pack16(b[0], b[1]));
    }
}

void to_gray(const uint8_t* const* rgb, int count, uint8_t* __restrict out) {
    const uint8_t* r = rgb[0];
    const uint8_t* g = rgb[1];
    const uint8_t* b = rgb[2];
    for (int i = 0; i < count; ++i) out[i] = uint8_t(gray_of(r[i], g[i], b[i]));
}

void deinterleave(const uint8_t* __restrict in, int channels, int count, uint8_t* const* planes) {
    if (channels == 3) {
        uint8_t* __restrict r = planes[0];
        uint8_t* __restrict g = planes[1];
        uint8_t* __restrict b = planes[2];
        for (int i = 0; i < count; ++i) {
            r[i] = in[3 * i];
            g[i] = in[3 * i + 1];
            b[i] = in[3 * i + 2];
        }
        return;
    }
    for (int channel = 0; channel < channels; ++channel)
        for (int i = 0; i < count; ++i) planes[channel][i] = in[channels * i + channel];
}

void interleave(const uint8_t* const* planes, int channels, int count, uint8_t* __restrict out) {
    if (channels == 3) {
        const uint8_t* r = planes[0];
        const uint8_t* g = planes[1];
        const uint8_t* b = planes[2];
        for (int start = 0; start < count; start += kVectorBytes) {
#pragma GCC unroll 1  // GCC would unroll 16 turns before it vectorises, and leave them scalar.
            for (int i = start; i < start + kVectorBytes; ++i) {
                out[3 * i] = r[i];
                out[3 * i + 1] = g[i];
                out[3 * i + 2] = b[i];
            }
        }
        return;
    }
    for (int channel = 0; channel < channels; ++channel)
        for (int i = 0; i < count; ++i) out[channels * i + channel] = planes[channel][i];
}

void reverse(const uint8_t* __restrict in, int count, uint8_t* __restrict out) {
    int done = 0;
    for (; count - done >= 16; done += 16)
        for (int i = 0; i < 16; ++i) out[done + i] = in[count - done - 1 - i];
    for (; done < count; ++done) out[done] = in[count - done - 1];
}

// Works out one cache line of output.
template <DType Type>
__attribute__((always_inline)) inline void convert_line(const uint8_t* in, const float* scale, const float* bias,
                                                        Vector line[64 / kVectorBytes]) {
    constexpr int kCount = Type == kFloat32 ? 16 : 32;
    float values[kCount];
    for (int i = 0; i < kCount; i += kVectorBytes / 4) store(values + i, normalize(in + i, scale + i, bias + i));
    if (Type == kFloat32) std::memcpy(line, values, 64);
    if (Type == kFloat16) {
        for (int i = 0; i < 64 / kVectorBytes; ++i) line[i] = halves_of(values + i * kVectorBytes / 2);
    }
    if (Type == kBfloat16) {
        uint16_t rounded[kCount];
        for (int i = 0; i < kCount; ++i) rounded[i] = to_bfloat16(values[i]);
        std::memcpy(line, rounded, 64);
    }
}

// Whole cache lines are streamed past the cache. The parts of lines at the row's two ends are stored as usual.
template <DType Type>
void store_floats(const uint8_t* in, const float* scale, const float* bias, int count, uint8_t* out) {
    constexpr int kSize = Type == kFloat32 ? 4 : 2;
    constexpr int kCount = 64 / kSize;
    Vector line[64 / kVectorBytes];
    auto store_part = [&](int at, int length) {
        convert_line<Type>(in + at, scale + at, bias + at, line);
        std::memcpy(out + at * kSize, line, size_t(length) * kSize);
    };
    const int bytes_before_line = int(-reinterpret_cast<uintptr_t>(out) & 63);
    int at = lesser(bytes_before_line / kSize, count);
    if (at) store_part(0, at);
    for (; count - at >= kCount; at += kCount) {
        Vector whole[64 / kVectorBytes];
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
