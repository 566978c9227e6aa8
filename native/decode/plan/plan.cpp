#include "decode/plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "decode/jpeg/header.hpp"

namespace recio {
namespace {

constexpr int64_t kMaxSide = 1 << 24;

void check_size(int64_t width, int64_t height) {
    if (std::min(width, height) < 1 || std::max(width, height) > kMaxSide || width * height > 8 * kMaxPixels)
        throw PlanError("the transforms would make it " + std::to_string(width) + " x " + std::to_string(height) +
                        " pixels");
}

Axis whole(int length) { return {0, length, length, 0, length, 0, length, false, false}; }

bool is_padded(const Axis& axis) {
    return axis.out_start < axis.keep_start || axis.out_start + axis.out_length > axis.keep_start + axis.keep_length;
}

bool is_padded(const Resample& stage) { return is_padded(stage.x) || is_padded(stage.y); }

bool is_full(const Resample& stage) { return resizes(stage) || is_padded(stage); }

// `start` may be negative.
void view(Axis& axis, int start, int length) {
    axis.out_start += axis.out_flipped ? axis.out_length - start - length : start;
    axis.out_length = length;
}

// Makes what an unscaled, unpadded axis shows into the box, and scales that.
void scale(Axis& axis, int length) {
    const int start = axis.box_flipped ? axis.box_length - axis.out_start - axis.out_length : axis.out_start;
    axis = {axis.box_start + start,
            axis.out_length,
            length,
            0,
            length,
            0,
            length,
            axis.box_flipped != axis.out_flipped,
            false};
}

void widen(Axis& axis, int before, int after) {
    axis.keep_start = axis.out_start, axis.keep_length = axis.out_length;
    view(axis, -before, axis.out_length + before + after);
}

// Turns a range of outputs into the range of inputs that they read.
void trace(const Resample& stage, const Axis& axis, int& start, int& length) {
    int low = axis.scaled_length, high = -1;
    for (int i = 0; i < length; i += is_padded(axis) ? 1 : greater(length - 1, 1)) {
        const int at = scaled_position(axis, stage.pad_mode, start + i);
        if (at >= 0) low = lesser(low, at), high = greater(high, at);
    }
    if (high < 0) low = high = axis.keep_start;
    const Taps a = input_taps(axis, filter_of(stage), low, nullptr),
               b = input_taps(axis, filter_of(stage), high, nullptr);
    start = clamp_to_box(axis, lesser(a.first, b.first));
    length = clamp_to_box(axis, greater(a.first + a.count, b.first + b.count) - 1) - start + 1;
}

}  // namespace

void Plan::start(int width, int height) {
    passes_.clear(), erasures.clear();
    add_pass(width, height);
}

void Plan::add_pass(int width, int height, const Effect& effect) {
    check_size(width, height);
    const Rect whole_input = passes_.empty() ? Rect{} : Rect{0, 0, this->width(), this->height()};
    passes_.push_back({effect, {whole(width), whole(height), kNearest, kConstant, {}}, width, height, whole_input, {}});
}

Resample& Plan::open_stage(bool full) {
    if (full || passes_.back().effect.kind) add_pass(width(), height());
    return passes_.back().stage;
}

void Plan::resized() {
    Pass& pass = passes_.back();
    pass.width = pass.stage.x.out_length, pass.height = pass.stage.y.out_length;
}

void Plan::move_objects(const double forward[6], int new_width, int new_height) {
    for (Object& object : objects) {
        double moved[4] = {1, 1, 0, 0};
        for (int corner = 0; corner < 4; ++corner) {
            const double x = object.corners[corner & 1 ? 2 : 0] * width(),
                         y = object.corners[corner & 2 ? 3 : 1] * height();
            for (int axis = 0; axis < 2; ++axis) {
                const double* row = forward + 3 * axis;
                const double at =
                    std::clamp((row[0] * x + row[1] * y + row[2]) / (axis ? new_height : new_width), 0.0, 1.0);
                moved[axis] = std::min(moved[axis], at), moved[axis + 2] = std::max(moved[axis + 2], at);
            }
        }
        std::copy_n(moved, 4, object.corners);
    }
    // Labels are float32, so an object that ends where a crop starts may seem to reach a little into it.
    constexpr double kSliver = 1e-3;  // pixels
    auto gone = [&](const Object& o) {
        return (o.corners[2] - o.corners[0]) * new_width < kSliver ||
               (o.corners[3] - o.corners[1]) * new_height < kSliver;
    };
    objects.erase(std::remove_if(objects.begin(), objects.end(), gone), objects.end());
}

void Plan::crop(const Rect& box) {
    if (box.x < 0 || box.y < 0 || box.x + box.width > width() || box.y + box.height > height())
        throw PlanError("it is " + std::to_string(width()) + " x " + std::to_string(height()) +
                        " pixels, too small for a crop of " + std::to_string(box.width) + " x " +
                        std::to_string(box.height));
    check_size(box.width, box.height);
    const double forward[6] = {1, 0, double(-box.x), 0, 1, double(-box.y)};
    move_objects(forward, box.width, box.height);
    Resample& stage = open_stage();
    view(stage.x, box.x, box.width);
    view(stage.y, box.y, box.height);
    resized();
}

void Plan::resize(int64_t new_width, int64_t new_height, Filter filter) {
    check_size(new_width, new_height);
    if (new_width == width() && new_height == height()) return;
    // Since version 13, Pillow goes vertically first where the height shrinks much more than the width. That moves
    // a bilinear result by at most 1 level, but a bicubic one by many, because overshoot is clipped in between.
    const int64_t shorter = height() - new_height, narrower = width() - new_width;
    if (filter == kBicubic && narrower && shorter > 0 && shorter > 2 * narrower) resize(width(), new_height, filter);
    const bool wide = filter == kBicubic || (filter == kBilinear && width() > 3 * new_width);
    if (splits_wide_filters && wide && new_width != width() && new_height != height())
        resize(new_width, height(), filter);
    Resample& stage = open_stage(is_full(passes_.back().stage));
    scale(stage.x, int(new_width));
    scale(stage.y, int(new_height));
    stage.filter = filter;
    resized();
}

void Plan::blur(double sigma, int radius_x, int radius_y) {
    if (splits_wide_filters && radius_x && radius_y) {
        blur(sigma, radius_x, 0);
        return blur(sigma, 0, radius_y);
    }
    const int reach = int(std::min(std::ceil(3.5 * sigma), 1e6));  // the rest weighs less than a tenth of a level
    Resample& stage = open_stage(is_full(passes_.back().stage));
    stage.filter = kGaussian;
    for (auto [axis, radius] : {std::pair{&stage.x, radius_x}, std::pair{&stage.y, radius_y}}) {
        scale(*axis, axis->out_length);
        axis->radius = std::min({radius, reach, axis->box_length - 1});
        axis->falloff = std::exp(-0.5 / (sigma * sigma));
    }
}

void Plan::flip(bool horizontal) {
    const double across[6] = {-1, 0, double(width()), 0, 1, 0}, down[6] = {1, 0, 0, 0, -1, double(height())};
    move_objects(horizontal ? across : down, width(), height());
    Resample& stage = open_stage();
    (horizontal ? stage.x : stage.y).out_flipped ^= true;
}

void Plan::pad(const Padding& padding) {
    if (!(padding.left | padding.top | padding.right | padding.bottom)) return;
    const int64_t new_width = int64_t(width()) + padding.left + padding.right;
    const int64_t new_height = int64_t(height()) + padding.top + padding.bottom;
    check_size(new_width, new_height);
    const double forward[6] = {1, 0, double(padding.left), 0, 1, double(padding.top)};
    move_objects(forward, int(new_width), int(new_height));
    Resample& stage = open_stage(is_padded(passes_.back().stage));
    widen(stage.x, padding.left, padding.right);
    widen(stage.y, padding.top, padding.bottom);
    stage.pad_mode = padding.mode;
    std::copy_n(padding.fill, kMaxChannels, stage.fill);
    resized();
}

void Plan::adjust(EffectKind kind, double amount) {
    add_pass(width(), height(), {kind, float(amount), kNearest, 0, {}});
}

void Plan::warp(const double forward[6], int64_t new_width, int64_t new_height, Filter filter, uint32_t fill) {
    check_size(new_width, new_height);
    const double* f = forward;
    const double determinant = f[0] * f[4] - f[1] * f[3];
    double back[6] = {f[4] / determinant, -f[1] / determinant, 0, -f[3] / determinant, f[0] / determinant, 0};
    Effect effect{kWarp, 0, filter, fill, {}};
    for (int i = 0; i < 6; ++i) {
        if (i % 3 == 2) back[i] = back[i - 2] * (0.5 - f[2]) + back[i - 1] * (0.5 - f[5]);  // of pixel centres
        if (!(std::fabs(back[i]) < (i % 3 == 2 ? 0x1p36 : 0x1p12)))
            throw PlanError("the warp would flatten it to a line");
        effect.map[i] = std::llround(std::ldexp(back[i], kMapBits));
    }
    move_objects(forward, int(new_width), int(new_height));
    add_pass(int(new_width), int(new_height), effect);
}

void Plan::finish() {
    Rect window{0, 0, width(), height()};
    for (auto pass = passes_.rbegin(); pass != passes_.rend(); window = pass++->in) {
        pass->out = window;
        if (pass->effect.kind) continue;
        pass->in = window;
        trace(pass->stage, pass->stage.x, pass->in.x, pass->in.width);
        trace(pass->stage, pass->stage.y, pass->in.y, pass->in.height);
    }
}

}  // namespace recio
