#include "decode/plan/mxnet_steps.hpp"

#include <algorithm>
#include <cmath>

// The pixel loops have no branches, so that they vectorise. Every version gives the same result.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define RECIO_PIXEL_LOOP __attribute__((target_clones("avx2", "default")))
#else
#define RECIO_PIXEL_LOOP
#endif

namespace recio {
namespace {

void crop_middle(Plan& plan, int width, int height) {
    plan.crop({(plan.width() - width) / 2, (plan.height() - height) / 2, width, height});
}

void crop_anywhere(Plan& plan, int width, int height, Random& random) {
    const int x = random.integer(0, plan.width() - width);
    const int y = random.integer(0, plan.height() - height);
    plan.crop({x, y, width, height});
}

using Plane = uint8_t* __restrict;

inline uint8_t saturated(float value) { return uint8_t(clamp(int(value + 0.5f), 0, 255)); }

// MXNet swaps the usual weights of red and blue, and recipes were tuned with that.
inline int mxnet_gray(int r, int g, int b) { return (r * 1868 + g * 9617 + b * 4899 + 8192) >> 14; }

RECIO_PIXEL_LOOP void stretch(Plane values, size_t count, float factor, float offset) {
    for (size_t i = 0; i < count; ++i) values[i] = saturated(values[i] * factor + offset);
}

// Adds `offset` with saturation, without leaving 8 bits.
RECIO_PIXEL_LOOP void shift(Plane values, size_t count, int offset) {
    const uint8_t up = uint8_t(clamp(offset, 0, 255));
    const uint8_t down = uint8_t(clamp(-offset, 0, 255));
    const uint8_t most = 255 - up;
    for (size_t i = 0; i < count; ++i) values[i] = uint8_t(std::max(std::min(values[i], most), down) + up - down);
}

RECIO_PIXEL_LOOP uint64_t gray_sum(const uint8_t* r, const uint8_t* g, const uint8_t* b, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; ++i) sum += uint32_t(mxnet_gray(r[i], g[i], b[i]));
    return sum;
}

RECIO_PIXEL_LOOP void blend_with_gray(Plane r, Plane g, Plane b, size_t count, float factor) {
    for (size_t i = 0; i < count; ++i) {
        const float gray_part = (1 - factor) * float(mxnet_gray(r[i], g[i], b[i]));
        r[i] = saturated(r[i] * factor + gray_part);
        g[i] = saturated(g[i] * factor + gray_part);
        b[i] = saturated(b[i] * factor + gray_part);
    }
}

// Converts to 8-bit HLS, adds the offsets and converts back. The hue is in units of two degrees. As in MXNet,
// it is clamped and does not wrap.
RECIO_PIXEL_LOOP void shift_hls(Plane r, Plane g, Plane b, size_t count, int add_hue, int add_lightness,
                                int add_saturation) {
    for (size_t i = 0; i < count; ++i) {
        const int red = r[i];
        const int green = g[i];
        const int blue = b[i];
        const int high = greater(red, greater(green, blue));
        const int low = lesser(red, lesser(green, blue));
        const int range = high - low;
        const int sum = high + low;
        // The hue in sixths of a turn, times `range`. A negative one gets a whole turn added.
        int sixths = high == green ? blue - red + 2 * range : red - green + 4 * range;
        sixths = high == red ? green - blue : sixths;
        sixths += sixths >> 31 & 6 * range;

        const int hue = clamp(int(float(30 * sixths) / (float(range) + 1e-9f) + 0.5f) + add_hue, 0, 180);
        const int old_saturation = int(float(255 * range) / (float(lesser(sum, 510 - sum)) + 1e-9f) + 0.5f);
        const int saturation = clamp(old_saturation + add_saturation, 0, 255);
        const int lightness = clamp(((sum + (sum >> 1 & 1)) >> 1) + add_lightness, 0, 255);

        const float reach = float(saturation * lesser(lightness, 255 - lightness)) * (1.f / (255 * 15));
        auto channel = [&](int peak_hue) {
            const int away = std::abs(hue - peak_hue);
            return saturated(float(lightness) + reach * float(clamp(45 - lesser(away, 180 - away), -15, 15)));
        };
        r[i] = channel(0);
        g[i] = channel(60);
        b[i] = channel(120);
    }
}

// An image's colour planes, without alpha. In a grey image the three are one and the same.
struct ColorPlanes {
    explicit ColorPlanes(const Planes& image)
        : pixels(size_t(image.width) * image.height),
          count(image.channels < 3 ? 1 : 3),
          r(image.data),
          g(r + count / 2 * pixels),
          b(r + (count - 1) * pixels) {}

    size_t pixels;
    int count;
    uint8_t *r, *g, *b;
};

// MXNet's offsets follow a trapezoid from -most to most: the sum of a narrow and a wide uniform draw.
int draw_hls_offset(Random& random, double most) {
    const double narrow = random.uniform();
    const double wide = 4 * random.uniform();
    return int(most * (2 * (narrow + wide) / 5 - 1));
}

// This is the Box-Muller transform.
double draw_normal(Random& random) {
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    return radius * std::cos(random.uniform(0, 2 * M_PI));
}

struct PrincipalComponent {
    double eigenvalue;
    double rgb[3];
};

constexpr PrincipalComponent kImageNetComponents[] = {
    {55.46, {-0.5675, -0.5808, -0.5836}},
    {4.794, {0.7192, -0.0045, -0.6948}},
    {1.148, {0.4009, -0.8140, 0.4203}},
};

}  // namespace

void MxEnlargeStep::plan(Random&, Plan& plan) const {
    auto scaled = [](int side, int to, int from) { return int64_t(float(to) / float(from) * float(side)); };
    if (plan.height() < height) plan.resize(scaled(plan.width(), height, plan.height()), height, filter);
    if (plan.width() < width) plan.resize(width, scaled(plan.height(), width, plan.width()), filter);
}

void MxCropStep::plan(Random& random, Plan& plan) const {
    if (anywhere) {
        crop_anywhere(plan, width, height, random);
    } else {
        crop_middle(plan, width, height);
    }
}

void MxSquareStep::plan(Random& random, Plan& plan) const {
    // An image that is too small for the largest side always fails, whatever would be drawn.
    const bool too_small = lesser(plan.width(), plan.height()) < max_side;
    const int side = too_small ? max_side : random.integer(min_side, max_side);
    MxCropStep{side, side, anywhere}.plan(random, plan);
}

void MxRandomBoxStep::plan(Random& random, Plan& plan) const {
    for (int attempt = 0; attempt < kBoxAttempts; ++attempt) {
        const double pixels = double(plan.width()) * plan.height() * random.uniform(area);
        const double aspect = random.uniform(ratio);
        double box_width = std::round(std::sqrt(pixels * aspect));
        double box_height = std::round(std::sqrt(pixels / aspect));
        if (random.chance(0.5)) std::swap(box_width, box_height);
        if (box_width >= 1 && box_width <= plan.width() && box_height >= 1 && box_height <= plan.height())
            return crop_anywhere(plan, int(box_width), int(box_height), random);
    }
    MxEnlargeStep{height, width, filter}.plan(random, plan);
    crop_middle(plan, width, height);
}

void MxJitterStep::edit(Random& random, const Planes& image) const {
    const ColorPlanes planes(image);
    std::pair<EffectKind, double> effects[] = {
        {kBrightness, brightness}, {kContrast, contrast}, {kSaturation, saturation}};
    random.shuffle(effects);
    for (const auto& [kind, spread] : effects) {
        const float factor = float(1 + random.uniform(-spread, spread));
        if (factor == 1) continue;
        if (kind == kBrightness) {
            stretch(planes.r, planes.pixels * planes.count, factor, 0);
        } else if (kind == kContrast) {
            const double mean = double(gray_sum(planes.r, planes.g, planes.b, planes.pixels)) / double(planes.pixels);
            stretch(planes.r, planes.pixels * planes.count, factor, float((1 - factor) * mean));
        } else if (planes.count == 3) {
            blend_with_gray(planes.r, planes.g, planes.b, planes.pixels, factor);
        }
    }
}

void MxHlsStep::edit(Random& random, const Planes& image) const {
    const ColorPlanes planes(image);
    const int add_hue = draw_hls_offset(random, hue);
    const int add_lightness = draw_hls_offset(random, lightness);
    const int add_saturation = draw_hls_offset(random, saturation);
    if (planes.count == 3) {
        shift_hls(planes.r, planes.g, planes.b, planes.pixels, add_hue, add_lightness, add_saturation);
    } else {
        shift(planes.r, planes.pixels, add_lightness);
    }
}

void MxPcaNoiseStep::edit(Random& random, const Planes& image) const {
    const ColorPlanes planes(image);
    double offsets[3] = {};
    for (const PrincipalComponent& component : kImageNetComponents) {
        const double amount = deviation * draw_normal(random) * component.eigenvalue;
        for (int channel = 0; channel < 3; ++channel) offsets[channel] += amount * component.rgb[channel];
    }
    if (planes.count == 1) offsets[0] = 0.299 * offsets[0] + 0.587 * offsets[1] + 0.114 * offsets[2];
    // MXNet truncates each sum, which is the same as rounding the offset down.
    for (int channel = 0; channel < planes.count; ++channel)
        shift(planes.r + channel * planes.pixels, planes.pixels, int(std::floor(offsets[channel])));
}

}  // namespace recio
