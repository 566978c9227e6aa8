// What happens to one sample: the transforms' random draws, folded into as few passes as give the same pixels.
#pragma once

#include <stdexcept>
#include <vector>

#include "decode/plan/random.hpp"
#include "kernels/effects.cuh"
#include "kernels/output.cuh"

namespace recio {

// A transform cannot be applied to this image.
struct PlanError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Padding {
    int left, top, right, bottom;
    PadMode mode;
    uint8_t fill[kMaxChannels];
};

// A labelled object. Its corners are fractions of the image: left, top, right, bottom.
struct Object {
    float label;
    double corners[4];
};

class Plan {
public:
    // Keeps the objects.
    void start(int width, int height);

    // The image's size after the steps so far.
    int width() const { return passes_.back().width; }
    int height() const { return passes_.back().height; }

    void crop(const Rect& box);
    void resize(int64_t width, int64_t height, Filter filter);
    void flip(bool horizontal);
    void pad(const Padding& padding);
    void blur(double sigma, int radius_x, int radius_y);
    void adjust(EffectKind kind, double amount);
    // Input position (x, y), from the image's corner, goes to forward * (x, y, 1) in an image of the new size.
    void warp(const double forward[6], int64_t width, int64_t height, Filter filter, uint32_t fill);

    // Works out the passes' windows, backwards from the whole output.
    void finish();

    const std::vector<Pass>& passes() const { return passes_; }
    // The part of the image that is needed.
    const Rect& window() const { return passes_[0].in; }

    std::vector<Object> objects;  // cut to the image; those that leave it are removed
    std::vector<Erasure> erasures;
    size_t steps_to_skip = 0;
    // The GPU filters both axes at once for each pixel, so a wide filter is quicker there as two stages.
    // The pixels are the same.
    bool splits_wide_filters = false;

private:
    void add_pass(int width, int height, const Effect& effect = {});
    // The last pass if that is a stage and not `full`, or else a new one.
    Resample& open_stage(bool full = false);
    void resized();
    void move_objects(const double forward[6], int new_width, int new_height);

    std::vector<Pass> passes_;
};

}  // namespace recio
