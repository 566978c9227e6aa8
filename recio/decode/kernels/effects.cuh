// Effects: whatever a plan does to pixels besides its stages. The arithmetic follows Pillow's, except for the
// hue, where Pillow's 8-bit HSV loses several levels.
#pragma once

#include "geometry.cuh"
#include "jpeg.cuh"

namespace recio {

enum EffectKind : int {
    kNoEffect,
    // Of one pixel:
    kBrightness,
    kSaturation,
    kHue,
    kGrayscale,
    kPosterize,
    kSolarize,
    // Of one pixel and the whole image's levels:
    kContrast,
    kAutoContrast,
    kEqualize,
    // Of several pixels:
    kSharpness,
    kWarp,
};

// Gives one coordinate of the input position that a warp's output pixel shows, with kMapBits of fraction.
struct WarpRow {
    int64_t per_x, per_y, offset;
};

struct Effect {
    EffectKind kind;
    float amount;  // a factor; for the hue, sixths of a turn from 0 to 6; bits kept; the first level inverted
    Filter filter;
    uint32_t fill;
    WarpRow source_x, source_y;
};

constexpr int kMapBits = 24;

// One step of a plan: an effect or, if it has none, a stage.
struct Pass {
    Effect effect;
    Resample resample;
    int width, height;  // of its whole output
    Rect in, out;       // the parts that are needed. An effect needs its whole input.
};

RECIO_SHARED bool is_effect(const Pass& pass) { return pass.effect.kind != kNoEffect; }

RECIO_SHARED bool uses_table(EffectKind kind) { return kind >= kContrast && kind <= kEqualize; }

// From `base` at a factor of 0 to `level` at 1, and beyond.
RECIO_SHARED int blend(int base, int level, float factor) { return clamp(int(base + factor * (level - base)), 0, 255); }

// Keeps the largest and the smallest channel. Angles are in units of a sixth of a turn over their difference.
RECIO_SHARED void turn_hue(int& r, int& g, int& b, float sixths) {
    const int high = greater(r, greater(g, b)), range = high - lesser(r, lesser(g, b)), turn = 6 * range;
    int angle = (high == r ? g - b : high == g ? 2 * range + b - r : 4 * range + r - g) + int(sixths * range + 0.5f);
    angle += angle < 0 ? turn : angle >= turn ? -turn : 0;
    auto channel = [&](int start) {
        int k = angle + start * range;
        k -= k >= turn ? turn : 0;
        return high - clamp(lesser(k, 4 * range - k), 0, range);
    };
    r = channel(5), g = channel(3), b = channel(1);
}

RECIO_SHARED int adjust_level(EffectKind kind, float amount, int level, int gray) {
    switch (kind) {
        case kBrightness:
            return blend(0, level, amount);
        case kSaturation:
            return blend(gray, level, amount);
        case kGrayscale:
            return gray;
        case kPosterize:
            return level & (0xFF00 >> int(amount));
        default:
            return level >= int(amount) ? 255 - level : level;
    }
}

RECIO_SHARED void adjust_pixel(EffectKind kind, float amount, int& r, int& g, int& b) {
    if (kind == kHue) return turn_hue(r, g, b, amount);
    const int gray = gray_of(r, g, b);
    r = adjust_level(kind, amount, r, gray), g = adjust_level(kind, amount, g, gray),
    b = adjust_level(kind, amount, b, gray);
}

// `around` is the sum of the 3 x 3 pixels. The image's border is left as it is.
RECIO_SHARED int sharpen(int level, int around, float factor) {
    return blend((around + 4 * level + 6) * 20165 >> 18, level, factor);  // divided by 13
}

struct Levels {
    unsigned long long gray_sum;  // for the contrast
    int gray_mean;
    uint32_t counts[3][256];  // for the others
    uint8_t tables[3][256];
};

RECIO_SHARED int mean_level(uint64_t sum, int pixels) { return int((2 * sum + pixels) / (2 * uint64_t(pixels))); }

RECIO_SHARED void build_table(const Effect& effect, Levels& levels, int channel, int pixels) {
    const uint32_t* counts = levels.counts[channel];
    uint8_t* table = levels.tables[channel];
    int low = 0, high = 255;
    while (!counts[low]) ++low;
    while (!counts[high]) --high;
    const uint32_t step = (pixels - counts[high]) / 255;
    uint32_t below = step / 2;
    for (int level = 0; level < 256; below += counts[level++]) {
        const int mapped = effect.kind == kEqualize ? (step ? int(below / step) : level)
                                                    : (high > low ? (level - low) * 255 / (high - low) : level);
        table[level] = uint8_t(clamp(mapped, 0, 255));
    }
}

// Here a pixel is 32 bits, with channel c in byte c.
RECIO_SHARED int channel_of(uint32_t pixel, int c) { return pixel >> (8 * c) & 255; }

// `weight` is of `b`, out of 256.
RECIO_SHARED uint32_t between(uint32_t a, uint32_t b, uint32_t weight) {
    const uint32_t outer = (a & 0xFF00FF) * (256 - weight) + (b & 0xFF00FF) * weight + 0x800080;
    const uint32_t middle = (a & 0xFF00) * (256 - weight) + (b & 0xFF00) * weight + 0x8000;
    return ((outer & 0xFF00FF00) | (middle & 0xFF0000)) >> 8;
}

// The cubic that Pillow warps with, for the tap at `index` - 1.
RECIO_SHARED float warp_weight(int index, float u) {
    return index == 0   ? u * (u * (2 - u) - 1)
           : index == 1 ? 1 + u * u * (u - 2)
           : index == 2 ? u * (1 + u * (1 - u))
                        : u * u * (u - 1);
}

RECIO_SHARED uint32_t warp_pixel(const Effect& effect, Filter filter, const uint32_t* in, int width, int height, int x,
                                 int y) {
    int64_t across = effect.source_x.per_x * x + effect.source_x.per_y * y + effect.source_x.offset;
    int64_t down = effect.source_y.per_x * x + effect.source_y.per_y * y + effect.source_y.offset;
    if (uint64_t(across >> kMapBits) >= uint64_t(width) || uint64_t(down >> kMapBits) >= uint64_t(height))
        return effect.fill;
    if (filter == kNearest) return in[(down >> kMapBits) * width + (across >> kMapBits)];

    constexpr int64_t kToCentre = (1 << (kMapBits - 1)) - (1 << (kMapBits - 9));  // rounding to 256ths
    across -= kToCentre, down -= kToCentre;
    const int left = int(across >> kMapBits), top = int(down >> kMapBits);
    const uint32_t u = across >> (kMapBits - 8) & 255, v = down >> (kMapBits - 8) & 255;
    auto at = [&](int i, int j) { return in[clamp(top + j, 0, height - 1) * width + clamp(left + i, 0, width - 1)]; };
    if (filter == kBilinear) return between(between(at(0, 0), at(1, 0), u), between(at(0, 1), at(1, 1), u), v);
    float sums[3] = {};
    RECIO_UNROLL
    for (int tap = 0; tap < 16; ++tap) {
        const float weight = warp_weight(tap & 3, u / 256.0f) * warp_weight(tap >> 2, v / 256.0f);
        const uint32_t pixel = at((tap & 3) - 1, (tap >> 2) - 1);
        for (int c = 0; c < 3; ++c) sums[c] += weight * channel_of(pixel, c);
    }
    return clamp(int(sums[0] + 0.5f), 0, 255) | clamp(int(sums[1] + 0.5f), 0, 255) << 8 |
           clamp(int(sums[2] + 0.5f), 0, 255) << 16;
}

}  // namespace recio
