// The two passes of a resize. `Split` says that the weights have Pillow's 22 bits. They are then multiplied
// in a low and a high part, so that 16-bit products are exact.

// As a template argument, this says that a count is known only at run time.
constexpr int kAnyCount = 0;
// In place of a count of steps, this says that the pass is wide.
constexpr int kWide = -1;

// Works out one group of outputs, as 32-bit sums, in each of `Planes` rows. Their taps are shuffled out of shared
// loads.
template <bool Split, int Steps, int Planes>
__attribute__((always_inline)) inline void near_sums(const HorizontalPass& pass, const uint8_t* const* in, int group,
                                                     Vector rounding, Vector* sums) {
    const int steps = Steps == kAnyCount ? pass.steps : Steps;
    const Vector shuffle = load(pass.shuffles + group * kVectorBytes);
    const int16_t* weights = pass.weights + size_t(group) * steps * kVectorBytes;
    Vector high[Planes];
    for (int plane = 0; plane < Planes; ++plane) {
        sums[plane] = rounding;
        high[plane] = splat32(0);
    }
    for (int step = 0; step < steps; ++step, weights += kVectorBytes) {
        for (int plane = 0; plane < Planes; ++plane) {
            const Vector pixels = load_shuffled(in[plane] + 2 * step, pass.offsets + group * kVectorLanes, shuffle);
            sums[plane] = add_dot(sums[plane], pixels, load(weights));
            if (Split) high[plane] = add_dot(high[plane], pixels, load(weights + kVectorBytes / 2));
        }
    }
    if (Split) {
        for (int plane = 0; plane < Planes; ++plane)
            sums[plane] = add32(sums[plane], shift_left32(high[plane], kLowWeightBits));
    }
}

// Works out one group of outputs of one row, as 32-bit sums. Each output loads its own taps.
template <bool Split>
Vector wide_sums(const HorizontalPass& pass, const uint8_t* in, int group, Vector rounding) {
    const int16_t* weights = pass.weights + size_t(group) * 4 * pass.steps * kVectorBytes;
    Vector parts[4];
    for (int output = 0; output < 4; ++output) {
        Vector low = splat32(0);
        Vector high = low;
        for (int step = 0; step < pass.steps; ++step, weights += kVectorBytes) {
            const Vector pixels = load_eights(in + 8 * step, pass.offsets + group * 4 * kVectorLanes + output);
            low = add_dot(low, pixels, load(weights));
            if (Split) high = add_dot(high, pixels, load(weights + kVectorBytes / 2));
        }
        parts[output] = add32(low, shift_left32(high, kLowWeightBits));
    }
    transpose32(parts[0], parts[1], parts[2], parts[3]);
    return add32(add32(add32(parts[0], parts[1]), add32(parts[2], parts[3])), rounding);
}

// `pass` and `in` are copies, so that the stores to `out` cannot alias them.
template <bool Split, int Steps, int Planes>
void horizontal_rows(const HorizontalPass pass, const uint8_t* const* rows, int16_t* out, size_t stride) {
    const int shift = Split ? kWeightBits : horizontal_shift(pass.filter);
    const Vector rounding = splat32(Split ? 1 << (kWeightBits - 1) : 0);
    const uint8_t* in[Planes];
    for (int plane = 0; plane < Planes; ++plane) in[plane] = rows[plane];
    // Two groups of 32-bit sums fill one vector of 16-bit values.
    for (int group = 0; group < pass.groups; group += 2, out += kVectorBytes / 2) {
        Vector sums[2][Planes];
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
            if constexpr (Steps == kWide) {
                for (int plane = 0; plane < Planes; ++plane)
                    sums[half][plane] = wide_sums<Split>(pass, in[plane], group + half, rounding);
            } else {
                near_sums<Split, Steps, Planes>(pass, in, group + half, rounding, sums[half]);
            }
        }
        for (int plane = 0; plane < Planes; ++plane) {
            const Vector values = pack32(shift_right32(sums[0][plane], shift), shift_right32(sums[1][plane], shift));
            store(out + plane * stride, Split ? clamp16(values) : values);
        }
    }
}

template <bool Split, int Planes>
void horizontal_by_steps(const HorizontalPass& pass, const uint8_t* const* in, int16_t* out, size_t stride) {
    if (pass.wide) return horizontal_rows<Split, kWide, Planes>(pass, in, out, stride);
    if (pass.steps == 1) return horizontal_rows<Split, 1, Planes>(pass, in, out, stride);
    if (pass.steps == 2) return horizontal_rows<Split, 2, Planes>(pass, in, out, stride);
    horizontal_rows<Split, kAnyCount, Planes>(pass, in, out, stride);
}

void horizontal(const HorizontalPass& pass, const uint8_t* const* in, int planes, int16_t* out, size_t stride) {
    const bool plain = is_plain_blend(pass.filter);
    if (planes == 3) {
        const auto resize_three = plain ? horizontal_by_steps<false, 3> : horizontal_by_steps<true, 3>;
        return resize_three(pass, in, out, stride);
    }
    for (int plane = 0; plane < planes; ++plane) {
        const auto resize_one = plain ? horizontal_by_steps<false, 1> : horizontal_by_steps<true, 1>;
        resize_one(pass, in + plane, out + plane * stride, stride);
    }
}

// Stores `blend(at)` as bytes, for the place of every vector in a row of the horizontal pass.
template <typename Blend>
__attribute__((always_inline)) inline void for_each_vector(size_t count, int planes, uint8_t* out, size_t out_stride,
                                                           Blend blend) {
    for (int plane = 0; plane < planes; ++plane)
        for (size_t x = 0; x < count; x += kVectorBytes / 2)
            store_narrow(blend(plane * count + x), out + plane * out_stride + x);
}

// Blends the rows two at a time. The rows and the weights are padded to an even count.
template <bool Split, int Pairs>
void blend_rows(const int16_t* const* all_rows, const int32_t* all_weights, int pairs, int shift, size_t count,
                int planes, uint8_t* out, size_t out_stride) {
    constexpr bool kFixed = Pairs != kAnyCount;
    // A fixed number of them is copied, so that the stores to `out` cannot alias them.
    const int16_t* rows[2 * Pairs + 1];
    int32_t weights[2 * Pairs + 1];
    for (int tap = 0; tap < 2 * Pairs; ++tap) {
        rows[tap] = all_rows[tap];
        weights[tap] = all_weights[tap];
    }
    for_each_vector(count, planes, out, out_stride, [&](size_t at) {
        Vector low[2] = {splat32(1 << (shift - 1)), splat32(1 << (shift - 1))};
        Vector high[2] = {splat32(0), splat32(0)};
        for (int tap = 0; tap < 2 * (kFixed ? Pairs : pairs); tap += 2) {
            const int16_t* const* row = (kFixed ? rows : all_rows) + tap;
            const int32_t* weight = (kFixed ? weights : all_weights) + tap;
            const Vector upper = load(row[0] + at);
            const Vector lower = load(row[1] + at);
            const Vector both[2] = {low16(upper, lower), high16(upper, lower)};
            for (int half = 0; half < 2; ++half) {
                if (Split) {
                    low[half] = add_dot(low[half], both[half], factors(low_weight(weight[0]), low_weight(weight[1])));
                    high[half] =
                        add_dot(high[half], both[half], factors(high_weight(weight[0]), high_weight(weight[1])));
                } else {
                    low[half] = add_dot(low[half], both[half], factors(weight[0], weight[1]));
                }
            }
        }
        for (int half = 0; half < 2; ++half)
            low[half] = Split ? shift_right32(add32(low[half], shift_left32(high[half], kLowWeightBits)), kWeightBits)
                              : shift_right32(low[half], shift);
        return pack32(low[0], low[1]);
    });
}

void vertical(Filter filter, const int16_t* const* rows, const int32_t* weights, int taps, size_t count, int planes,
              uint8_t* out, size_t out_stride) {
    const int pairs = (taps + 1) / 2;
    const int shift = vertical_shift(filter);
    if (filter == kPlainBilinear) {  // OpenCV truncates each product.
        const Vector upper_weight = splat16(weights[0]);
        const Vector lower_weight = splat16(weights[1]);
        const int16_t* upper = rows[0];
        const int16_t* lower = rows[1];
        for_each_vector(count, planes, out, out_stride, [&](size_t at) {
            const Vector sum =
                add16(multiply_high16(load(upper + at), upper_weight), multiply_high16(load(lower + at), lower_weight));
            return shift_right16(add16(sum, splat16(2)), 2);
        });
    } else if (filter == kPlainBicubic) {
        blend_rows<false, 2>(rows, weights, pairs, shift, count, planes, out, out_stride);
    } else {
        const auto blend = pairs == 1   ? blend_rows<true, 1>
                           : pairs == 2 ? blend_rows<true, 2>
                                        : blend_rows<true, kAnyCount>;
        blend(rows, weights, pairs, shift, count, planes, out, out_stride);
    }
}
