// Takes one encoded image through a view's steps, on the CPU.
#pragma once

#include <deque>
#include <memory>

#include "decode/engine/job.hpp"
#include "decode/jpeg/window.hpp"
#include "decode/pixels/resample.hpp"

namespace recio {

// What only Python can do. A result stays valid until the next call of the same function.
class Interpreter {
public:
    // Both throw InterpreterError.
    virtual PixelArray decode(Bytes image) = 0;
    virtual PixelArray call(size_t view, size_t step, const PixelArray& pixels, uint64_t seed) = 0;
    // No result is needed any more.
    virtual void end_row() {}

protected:
    ~Interpreter() = default;
};

// Its text is the ticket under which Python kept the exception.
struct InterpreterError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Which image is to be made.
struct Task {
    const DecodeSpec* spec;
    size_t view;
    uint64_t key, slot;
    bool for_gpu = false;
};

// One per worker. For each image: `plan`, one `open_...`, `finish` and `write`. They throw PlanError.
class Renderer {
public:
    Renderer(const SimdOps& simd, Interpreter& interpreter);

    // Plans the steps up to the first that needs pixels, for an image of this displayed size.
    void plan(const Task& task, int width, int height, const std::vector<Object>& objects);
    const Plan& current_plan() const { return plan_; }
    // Whether that plan is the whole view and ends at the batch's size.
    bool plan_is_complete() const;

    // `decoded` says whether an earlier view has decoded this whole image, and is set if this one does.
    bool open_jpeg(const JpegHeader& header, Bytes scan, const SeekPoint* points, Orientation orientation,
                   bool& decoded);
    void open_array(const PixelArray& array);

    // Runs the remaining steps. The current plan is then the last, and has the result's size.
    void finish();
    void write(const Format& format, uint8_t* out);

private:
    const View& view() const { return task_.spec->views[task_.view]; }
    Random draws() const;
    void plan_steps(int width, int height);
    void run_passes();
    uint8_t* hold_whole(int width, int height, bool interleaved, size_t least_pixels = 0);

    const SimdOps& simd_;
    Interpreter& interpreter_;
    Task task_{};
    size_t next_step_ = 0;
    Plan plan_;

    WindowDecoder decoder_;
    ArrayRows array_;
    HeldRows turned_;
    std::deque<ResampleRows> stages_;
    RowSource* rows_ = nullptr;  // the image so far
    ImageWriter writer_;
    Scratch<uint8_t> whole_[2], spare_;  // for steps that need the whole image, in turns
    int turn_ = 0;
};

}  // namespace recio
