// The steps that branch, change colours, warp and erase, with torchvision's distributions.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "decode/plan/steps.hpp"

namespace recio {

// Lets the next `count` steps run with this probability, and otherwise jumps over them.
struct MaybeStep {
    double probability;
    size_t count;

    void plan(Random& random, Plan& plan) const;
};

// Draws an amount from each range, and applies the four in a random order.
struct ColorJitterStep {
    Range brightness, contrast, saturation;  // factors
    Range hue;                               // in turns

    void plan(Random& random, Plan& plan) const;
};

struct GrayscaleStep {
    double probability;

    void plan(Random& random, Plan& plan) const;
};

// Inverts the levels from `threshold` upwards.
struct SolarizeStep {
    double probability;
    double threshold;

    void plan(Random& random, Plan& plan) const;
};

// A Gaussian blur. All its members are in pixels.
struct BlurStep {
    Range sigma;
    int radius_x, radius_y;

    void plan(Random& random, Plan& plan) const;
};

// How a warp samples the image, and which colour it shows outside it.
struct WarpStyle {
    Filter filter;
    std::array<uint8_t, 3> fill;
};

// Shears, turns, scales and shifts by random amounts.
struct AffineStep {
    WarpStyle style;
    std::optional<std::array<double, 2>> center;  // (x, y) in pixels; the image's middle if unset
    Range degrees;                                // clockwise
    bool expand;                                  // whether the image grows to hold its moved corners
    double max_shift_x, max_shift_y;              // as fractions of the image's size
    Range scale;
    Range shear_x, shear_y;  // in degrees

    void plan(Random& random, Plan& plan) const;
};

// What RandAugment and its relatives choose from. The comments give the unit of the magnitude.
enum class Operation {
    kShearX,  // a slope
    kShearY,
    kShiftX,  // pixels
    kShiftY,
    kShiftXFraction,  // a fraction of the image's size
    kShiftYFraction,
    kRotate,      // degrees
    kBrightness,  // the factor's distance from 1
    kColor,
    kContrast,
    kSharpness,
    // The magnitudes above take a random sign, and those below do not.
    kPosterize,     // the bits that are kept
    kSolarize,      // the first level that is inverted
    kAutoContrast,  // the last three have no magnitude
    kEqualize,
    kInvert,
};

// Runs one operation, at a magnitude that is drawn from a list.
struct OperationStep {
    WarpStyle style;
    Operation operation;
    std::vector<double> magnitudes;  // at least one

    void plan(Random& random, Plan& plan) const;
};

// Overwrites a random box of the output with value + noise * a standard normal draw.
struct EraseStep {
    double probability;
    Range area;                          // as a fraction of the image's
    Range ratio;                         // height over width
    std::array<double, 3> value, noise;  // by output channel, in the batch's final units

    void plan(Random& random, Plan& plan) const;
};

}  // namespace recio
