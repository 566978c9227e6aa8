// A sample's geometry, and the resize weights that follow from it. The CPU and the GPU both call these
// functions and then do the same integer arithmetic, which is why their pixels are identical.
#pragma once

#include "common.cuh"

namespace recio {

// The first three are Pillow's filters, which widen when shrinking. The next are OpenCV's, which do not.
enum Filter : int { kNearest, kBilinear, kBicubic, kPlainNearest, kPlainBilinear, kPlainBicubic, kGaussian };
enum PadMode : int { kConstant, kEdge, kReflect, kSymmetric };

// One axis of a stage: cut a box from the input, scale it, keep a part of that, and view the part
// through a window that may reach past it into padding.
struct Axis {
    int box_start, box_length;    // in the stage's input
    int scaled_length;            // of the box after resizing
    int keep_start, keep_length;  // in the scaled box
    int out_start, out_length;    // in the scaled box
    bool box_flipped, out_flipped;
    int radius = 0;      // of a blur, which does not scale; less than `box_length`
    double falloff = 0;  // its weight at distance d is falloff ^ (d * d)
};

// Any run of crops, flips and one padding around one resize or blur.
struct Resample {
    Axis x, y;
    Filter filter;
    PadMode pad_mode;
    uint8_t fill[kMaxChannels];
};

constexpr int kWeightBits = 22;       // Pillow's
constexpr int kPlainWeightBits = 11;  // OpenCV's

RECIO_SHARED bool resizes(const Resample& stage) {
    return stage.filter == kGaussian || stage.x.scaled_length != stage.x.box_length ||
           stage.y.scaled_length != stage.y.box_length;
}

// The position in the scaled box that output `i` shows, or -1 for the fill colour.
RECIO_SHARED int scaled_position(const Axis& axis, PadMode mode, int i) {
    const int length = axis.keep_length;
    int at = axis.out_start + (axis.out_flipped ? axis.out_length - 1 - i : i) - axis.keep_start;
    if (at < 0 || at >= length) {
        if (mode == kConstant) return -1;
        const int period = mode == kReflect ? 2 * length - 2 : 2 * length;
        if (mode == kEdge || period == 0) {
            at = clamp(at, 0, length - 1);
        } else {
            at = (at % period + period) % period;
            if (at >= length) at = period - at - (mode == kSymmetric);
        }
    }
    return axis.keep_start + at;
}

// Inputs first .. first + count - 1, each to be passed through `clamp_to_box`. No input means the fill colour.
struct Taps {
    int first, count;
};

RECIO_SHARED int clamp_to_box(const Axis& axis, int at) {
    return clamp(at, axis.box_start, axis.box_start + axis.box_length - 1);
}

// The filter that a stage really runs: none widens or blends unless it resizes.
RECIO_SHARED Filter filter_of(const Resample& stage) { return resizes(stage) ? stage.filter : kPlainNearest; }

RECIO_SHARED bool is_plain_blend(Filter filter) { return filter == kPlainBilinear || filter == kPlainBicubic; }

RECIO_SHARED int max_taps(const Axis& axis, Filter filter) {
    if (filter == kNearest || filter == kPlainNearest) return 1;
    if (filter == kGaussian) return 2 * axis.radius + 1;
    const int unit = filter == kBilinear || filter == kPlainBilinear ? 2 : 4;
    if (filter > kBicubic) return unit;
    const int64_t widened = (int64_t(unit) * axis.box_length + axis.scaled_length - 1) / axis.scaled_length;
    return greater(int(widened), unit) + 1;
}

RECIO_SHARED double pillow_kernel(Filter filter, double x) {
    x = fabs(x);
    if (filter == kBilinear) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// Taps past an edge are reflected back onto the ones inside.
RECIO_SHARED Taps gaussian_taps(const Axis& axis, int at, int32_t* weights) {
    const int last = axis.box_length - 1, first = greater(at - axis.radius, 0);
    const Taps taps{first, lesser(at + axis.radius, last) - first + 1};
    if (!weights) return taps;
    double sum = 1, weight = 1, ratio = axis.falloff;
    for (int d = 1; d <= axis.radius; ++d, ratio *= axis.falloff * axis.falloff) sum += 2 * (weight *= ratio);
    for (int t = 0; t < taps.count; ++t) weights[t] = 0;
    weight = (1 << kWeightBits) / sum, ratio = axis.falloff;
    weights[at - first] = int(weight + 0.5);
    for (int d = 1; d <= axis.radius; ++d, ratio *= axis.falloff * axis.falloff) {
        const int rounded = int((weight *= ratio) + 0.5);
        weights[greater(at - d, d - at) - first] += rounded;
        weights[lesser(at + d, 2 * last - at - d) - first] += rounded;
    }
    return taps;
}

// The taps of position `at` of the scaled box, counted from the box's own start.
RECIO_SHARED Taps box_taps(const Axis& axis, Filter filter, int at, int32_t* weights) {
    if (filter == kGaussian) return gaussian_taps(axis, at, weights);
    const int length = axis.box_length;
    const double scale = double(length) / axis.scaled_length;
    if ((filter == kBilinear || filter == kBicubic) && length != axis.scaled_length) {
        const double widening = scale > 1 ? scale : 1, narrowing = 1 / widening;
        const double support = (filter == kBilinear ? 1 : 2) * widening, center = (at + 0.5) * scale;
        const int first = greater(int(center - support + 0.5), 0);
        const int count = lesser(int(center + support + 0.5), length) - first;
        if (!weights) return {first, count};
        double sum = 0;
        for (int t = 0; t < count; ++t) sum += pillow_kernel(filter, (first + t - center + 0.5) * narrowing);
        for (int t = 0; t < count; ++t) {
            const double weight = pillow_kernel(filter, (first + t - center + 0.5) * narrowing) / sum;
            weights[t] = int(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
        }
        return {first, count};
    }
    const double step = 1 / (double(axis.scaled_length) / length);  // OpenCV's rounding of `scale`
    if (!is_plain_blend(filter)) {
        double position = filter == kNearest ? (at + 0.5) * scale : at * step;
        if (filter == kNearest && fabs(position - rint(position)) < 1e-4) {
            position = scale * 0.5;  // Pillow's running sum decides a tie
            for (int i = 0; i < at; ++i) position += scale;
        }
        if (weights) weights[0] = 1 << kWeightBits;
        return {lesser(int(position), length - 1), 1};
    }
    const float position = float((at + 0.5) * step - 0.5), whole = floorf(position), u = position - whole;
    const float one = 1 << kPlainWeightBits;
    if (filter == kPlainBilinear) {
        if (weights) weights[0] = int(rintf((1 - u) * one)), weights[1] = int(rintf(u * one));
        return {int(whole), 2};
    }
    if (weights) {
        const float a = -0.75f, before = u + 1, after = 1 - u;
        const float w0 = ((a * before - 5 * a) * before + 8 * a) * before - 4 * a;
        const float w1 = ((a + 2) * u - (a + 3)) * u * u + 1;
        const float w2 = ((a + 2) * after - (a + 3)) * after * after + 1;
        weights[0] = int(rintf(w0 * one)), weights[1] = int(rintf(w1 * one));
        weights[2] = int(rintf(w2 * one)), weights[3] = int(rintf((1 - w0 - w1 - w2) * one));
    }
    return {int(whole) - 1, 4};
}

// The taps of position `at` of the scaled box, in the stage's input. `weights` may be null.
RECIO_SHARED Taps input_taps(const Axis& axis, Filter filter, int at, int32_t* weights) {
    if (at < 0) return {axis.box_start, 0};
    Taps taps = box_taps(axis, filter, at, weights);
    if (axis.box_flipped) {
        taps.first = axis.box_length - taps.first - taps.count;
        for (int a = 0, b = taps.count - 1; weights && a < b; ++a, --b) {
            const int32_t kept = weights[a];
            weights[a] = weights[b], weights[b] = kept;
        }
    }
    return {axis.box_start + taps.first, taps.count};
}

// How sums of weighted pixels are rounded. The horizontal pass comes first and gives 16-bit values.
RECIO_SHARED int horizontal_shift(Filter filter) {
    return filter == kPlainBilinear ? 4 : filter == kPlainBicubic ? 5 : kWeightBits;
}
RECIO_SHARED int vertical_shift(Filter filter) {
    return filter == kPlainBilinear ? 2 : filter == kPlainBicubic ? 2 * kPlainWeightBits - 5 : kWeightBits;
}

}  // namespace recio
