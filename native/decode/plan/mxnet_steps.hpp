// The augmenters of MXNet's ImageRecordIter, with its distributions and its colour arithmetic.
#pragma once

#include "decode/plan/steps.hpp"

namespace recio {

// Enlarges an image that is lower or narrower than this size, and keeps its shape.
struct MxEnlargeStep {
    int height, width;
    Filter filter;

    void plan(Random& random, Plan& plan) const;
};

struct MxCropStep {
    int height, width;
    bool anywhere;  // at a random place, rather than in the middle

    void plan(Random& random, Plan& plan) const;
};

// Crops a square with a random side.
struct MxSquareStep {
    int min_side, max_side;
    bool anywhere;  // at a random place, rather than in the middle

    void plan(Random& random, Plan& plan) const;
};

// Crops a random box. If none fits, it enlarges the image as MxEnlargeStep does, and crops that size from the middle.
struct MxRandomBoxStep {
    int height, width;
    Filter filter;
    Range area;   // as a fraction of the image's
    Range ratio;  // of the sides, either way round

    void plan(Random& random, Plan& plan) const;
};

// Applies three factors in a random order. Each member is its factor's largest distance from 1.
struct MxJitterStep {
    double brightness, contrast, saturation;

    void edit(Random& random, const Planes& image) const;
};

// Adds random offsets in 8-bit HLS. Each member is the largest offset, and the hue's unit is two degrees.
struct MxHlsStep {
    double hue, lightness, saturation;

    void edit(Random& random, const Planes& image) const;
};

// Adds one random colour, drawn along ImageNet's principal components.
struct MxPcaNoiseStep {
    double deviation;

    void edit(Random& random, const Planes& image) const;
};

}  // namespace recio
