// The two passes of a resize. Pillow's 22-bit weights are split in two, so that 16-bit products are exact.

// One group of one to `Planes` rows, as 32-bit sums. `Steps` is 0 for any number.
template <bool Split, int Steps, int Planes>
__attribute__((always_inline)) inline void near_sums(const HorizontalPass& pass, const uint8_t* const* in, int group,
                                                     V start, V* sums) {
    const int steps = Steps ? Steps : pass.steps;
    const V shuffle = load(pass.shuffles + group * kVectorBytes);
    const int16_t* weights = pass.weights + size_t(group) * steps * kVectorBytes;
    V high[Planes];
    for (int p = 0; p < Planes; ++p) sums[p] = start, high[p] = splat32(0);
    for (int step = 0; step < steps; ++step, weights += kVectorBytes) {
        for (int p = 0; p < Planes; ++p) {
            const V pixels = load_shuffled(in[p] + 2 * step, pass.offsets + group * kVectorLanes, shuffle);
            sums[p] = add_dot(sums[p], pixels, load(weights));
            if (Split) high[p] = add_dot(high[p], pixels, load(weights + kVectorBytes / 2));
        }
    }
    for (int p = 0; Split && p < Planes; ++p) sums[p] = add32(sums[p], shift_left32(high[p], kLowWeightBits));
}

template <bool Split>
V wide_sums(const HorizontalPass& pass, const uint8_t* in, int group, V start) {
    const int16_t* weights = pass.weights + size_t(group) * 4 * pass.steps * kVectorBytes;
    V parts[4];
    for (int output = 0; output < 4; ++output) {
        V low = splat32(0), high = low;
        for (int step = 0; step < pass.steps; ++step, weights += kVectorBytes) {
            const V pixels = load_eights(in + 8 * step, pass.offsets + group * 4 * kVectorLanes + output);
            low = add_dot(low, pixels, load(weights));
            if (Split) high = add_dot(high, pixels, load(weights + kVectorBytes / 2));
        }
        parts[output] = add32(low, shift_left32(high, kLowWeightBits));
    }
    transpose32(parts[0], parts[1], parts[2], parts[3]);
    return add32(add32(add32(parts[0], parts[1]), add32(parts[2], parts[3])), start);
}

constexpr int kWide = -1;

template <bool Split, int Steps, int Planes>
void horizontal_rows(const HorizontalPass pass, const uint8_t* const* rows, int16_t* out, size_t stride) {
    const int shift = Split ? kWeightBits : horizontal_shift(pass.filter);
    const V start = splat32(Split ? 1 << (kWeightBits - 1) : 0);
    const uint8_t* in[Planes];
    for (int p = 0; p < Planes; ++p) in[p] = rows[p];
    for (int group = 0; group < pass.groups; group += 2, out += kVectorBytes / 2) {
        V sums[2][Planes];
#pragma GCC unroll 2
        for (int g = 0; g < 2; ++g) {
            if constexpr (Steps == kWide)
                for (int p = 0; p < Planes; ++p) sums[g][p] = wide_sums<Split>(pass, in[p], group + g, start);
            else
                near_sums<Split, Steps, Planes>(pass, in, group + g, start, sums[g]);
        }
        for (int p = 0; p < Planes; ++p) {
            const V values = pack32(shift_right32(sums[0][p], shift), shift_right32(sums[1][p], shift));
            store(out + p * stride, Split ? clamp16(values) : values);
        }
    }
}

template <bool Split, int Planes>
void horizontal_by_steps(const HorizontalPass& pass, const uint8_t* const* in, int16_t* out, size_t stride) {
    if (pass.wide) return horizontal_rows<Split, kWide, Planes>(pass, in, out, stride);
    if (pass.steps == 1) return horizontal_rows<Split, 1, Planes>(pass, in, out, stride);
    if (pass.steps == 2) return horizontal_rows<Split, 2, Planes>(pass, in, out, stride);
    horizontal_rows<Split, 0, Planes>(pass, in, out, stride);
}

void horizontal(const HorizontalPass& pass, const uint8_t* const* in, int planes, int16_t* out, size_t stride) {
    const bool plain = is_plain_blend(pass.filter);
    if (planes == 3)
        return (plain ? horizontal_by_steps<false, 3> : horizontal_by_steps<true, 3>)(pass, in, out, stride);
    for (int p = 0; p < planes; ++p)
        (plain ? horizontal_by_steps<false, 1> : horizontal_by_steps<true, 1>)(pass, in + p, out + p * stride, stride);
}

template <typename Blend>
__attribute__((always_inline)) inline void for_each_vector(size_t count, int planes, uint8_t* out, size_t out_stride,
                                                           Blend blend) {
    for (int p = 0; p < planes; ++p)
        for (size_t x = 0; x < count; x += kVectorBytes / 2)
            store_narrow(blend(p * count + x), out + p * out_stride + x);
}

// `rows` and `weights` are padded to an even count. `Pairs` is 0 for any number.
template <bool Split, int Pairs>
void blend_rows(const int16_t* const* all_rows, const int32_t* all_weights, int pairs, int shift, size_t count,
                int planes, uint8_t* out, size_t out_stride) {
    constexpr int kLow = (1 << kLowWeightBits) - 1;
    const int16_t* rows[2 * Pairs + 1];  // copies, which stores to `out` cannot alias
    int32_t weights[2 * Pairs + 1];
    for (int t = 0; t < 2 * Pairs; ++t) rows[t] = all_rows[t], weights[t] = all_weights[t];
    for_each_vector(count, planes, out, out_stride, [&](size_t at) {
        V low[2] = {splat32(1 << (shift - 1)), splat32(1 << (shift - 1))}, high[2] = {splat32(0), splat32(0)};
        for (int t = 0; t < 2 * (Pairs ? Pairs : pairs); t += 2) {
            const int16_t* const* row = (Pairs ? rows : all_rows) + t;
            const int32_t* w = (Pairs ? weights : all_weights) + t;
            const V a = load(row[0] + at), b = load(row[1] + at), both[2] = {low16(a, b), high16(a, b)};
            for (int i = 0; i < 2; ++i) {
                low[i] = add_dot(low[i], both[i], Split ? factors(w[0] & kLow, w[1] & kLow) : factors(w[0], w[1]));
                if (Split) high[i] = add_dot(high[i], both[i], factors(w[0] >> kLowWeightBits, w[1] >> kLowWeightBits));
            }
        }
        for (int i = 0; i < 2; ++i)
            low[i] = Split ? shift_right32(add32(low[i], shift_left32(high[i], kLowWeightBits)), kWeightBits)
                           : shift_right32(low[i], shift);
        return pack32(low[0], low[1]);
    });
}

void vertical(Filter filter, const int16_t* const* rows, const int32_t* weights, int taps, size_t count, int planes,
              uint8_t* out, size_t out_stride) {
    const int pairs = (taps + 1) / 2, shift = vertical_shift(filter);
    if (filter == kPlainBilinear) {  // OpenCV truncates each product
        const V first = splat16(weights[0]), second = splat16(weights[1]);
        const int16_t *a = rows[0], *b = rows[1];
        for_each_vector(count, planes, out, out_stride, [&](size_t at) {
            const V sum = add16(multiply_high16(load(a + at), first), multiply_high16(load(b + at), second));
            return shift_right16(add16(sum, splat16(2)), 2);
        });
    } else if (filter == kPlainBicubic) {
        blend_rows<false, 2>(rows, weights, pairs, shift, count, planes, out, out_stride);
    } else {
        const auto blend = pairs == 1 ? blend_rows<true, 1> : pairs == 2 ? blend_rows<true, 2> : blend_rows<true, 0>;
        blend(rows, weights, pairs, shift, count, planes, out, out_stride);
    }
}
