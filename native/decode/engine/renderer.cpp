#include "decode/engine/renderer.hpp"

#include <algorithm>
#include <utility>

namespace recio {

Renderer::Renderer(const SimdOps& simd, Interpreter& interpreter)
    : simd_(simd), interpreter_(interpreter), decoder_(simd), array_(simd), writer_(simd) {}

Random Renderer::draws() const {
    return {task_.key, task_.slot,
            next_step_ + (next_step_ < task_.spec->shared_steps ? 0 : uint64_t(task_.view) << 32)};
}

void Renderer::plan(const Task& task, int width, int height, const std::vector<Object>& objects) {
    task_ = task, next_step_ = 0, plan_.objects = objects, plan_.splits_wide_filters = task.for_gpu;
    plan_steps(width, height);
}

void Renderer::plan_steps(int width, int height) {
    const std::vector<Step>& steps = view().steps;
    plan_.start(width, height);
    while (next_step_ < steps.size() && steps[next_step_].plan) {
        Random random = draws();
        steps[next_step_].plan(random, plan_);
        next_step_ += 1 + std::exchange(plan_.steps_to_skip, 0);
    }
    plan_.finish();
}

bool Renderer::plan_is_complete() const {
    return next_step_ >= view().steps.size() && plan_.width() == view().format.width &&
           plan_.height() == view().format.height;
}

bool Renderer::open_jpeg(const JpegHeader& header, Bytes scan, const SeekPoint* points, Orientation orientation,
                         bool& decoded) {
    const int width = header.frame.width, height = header.frame.height;
    const Rect window = stored_window(plan_.window(), width, height, orientation);
    const bool whole = task_.spec->views.size() > 2;  // three crops cover more than the image
    if (!decoded &&
        !decoder_.decode(header, scan, points, whole ? Rect{0, 0, width, height} : window, task_.spec->color))
        return false;
    decoded = whole;
    decoder_.select(window);
    rows_ = &decoder_;
    if (orientation.swap || orientation.mirror_x || orientation.mirror_y) {
        turned_.hold(decoder_, width, height, orientation, plan_.window());
        rows_ = &turned_;
    }
    return true;
}

void Renderer::open_array(const PixelArray& array) {
    if (array.channels != 1 && array.channels != view().format.channels)
        throw PlanError("it has " + std::to_string(array.channels) + " channels but the batch has " +
                        std::to_string(view().format.channels));
    array_.open(array, plan_.window());
    rows_ = &array_;
}

uint8_t* Renderer::hold_whole(int width, int height, bool interleaved, size_t least_pixels) {
    const int channels = view().format.channels;
    uint8_t* pixels = whole_[turn_ ^= 1].reserve(std::max(size_t(width) * height, least_pixels) * channels);
    writer_.write(*rows_, {channels, height, width, kUint8, interleaved, false, {}, {}}, pixels);
    return pixels;
}

void Renderer::run_passes() {
    const std::vector<Pass>& passes = plan_.passes();
    const int channels = view().format.channels;
    size_t used = 0;
    for (auto pass = passes.begin(); pass != passes.end(); ++pass) {
        if (!pass->effect.kind) {
            if (used == stages_.size()) stages_.emplace_back(simd_);
            stages_[used].open(pass->resample, pass->out, *rows_, pass->in, channels);
            rows_ = &stages_[used++];
            continue;
        }
        // A run of effects works in one buffer.
        const auto end = std::find_if(pass, passes.end(), [](const Pass& next) { return !next.effect.kind; });
        size_t most = size_t(pass->in.width) * pass->in.height;
        for (auto each = pass; each != end; ++each) most = std::max(most, size_t(each->width) * each->height);
        uint8_t* image = hold_whole(pass->in.width, pass->in.height, false, most);
        for (; pass != end; ++pass) simd_.apply_effect(*pass, image, channels, spare_.reserve(4 * most));
        --pass;
        array_.open({image, pass->width, pass->height, channels, true}, pass->out);
        rows_ = &array_;
    }
}

void Renderer::finish() {
    const std::vector<Step>& steps = view().steps;
    for (run_passes(); next_step_ < steps.size(); run_passes()) {
        const bool in_python = !steps[next_step_].edit;
        uint8_t* pixels = hold_whole(plan_.width(), plan_.height(), in_python);
        PixelArray result{pixels, plan_.width(), plan_.height(), view().format.channels, !in_python};
        if (in_python) {
            result = interpreter_.call(task_.view, next_step_, result, draws().bits());
            ++next_step_;
        }
        for (; !in_python && next_step_ < steps.size() && steps[next_step_].edit; ++next_step_) {
            Random random = draws();
            steps[next_step_].edit(random, {pixels, result.width, result.height, result.channels});
        }
        plan_steps(result.width, result.height);
        open_array(result);
    }
}

void Renderer::write(const Format& format, uint8_t* out) {
    if (!plan_is_complete())
        throw PlanError("it ends up " + std::to_string(plan_.width()) + " x " + std::to_string(plan_.height()) +
                        " pixels but the batch is " + std::to_string(format.width) + " x " +
                        std::to_string(format.height));
    writer_.write(*rows_, format, out);
}

}  // namespace recio
