#pragma once

#include <vector>

#include "decode/pixels/rows.hpp"

namespace recio {

// The output of one stage: its crops, resize, padding and flips.
class ResampleRows final : public RowSource {
public:
    explicit ResampleRows(const SimdOps& simd) : simd_(simd) {}

    // Serves `window` of the stage's output. `source` serves `source_window` and outlives the reads.
    // `most_channels` is the batch's count, which a grey source is widened to if the fill has colour.
    void open(const Resample& stage, const Rect& window, RowSource& source, const Rect& source_window,
              int most_channels);
    void read(int y, const uint8_t** planes) override;

private:
    void plan_copy();
    void plan_horizontal();
    void read_source(int y, const uint8_t** planes);
    void copy_row(int y, const uint8_t** planes);
    void resize_row(int position);
    uint8_t* out_row(int channel) const { return out_.data() + channel * out_stride_; }

    const SimdOps& simd_;
    Resample stage_{};
    Filter filter_ = kNearest;
    Rect window_{}, source_window_{};
    RowSource* source_ = nullptr;
    int begin_ = 0, end_ = 0;  // the window's columns that show the kept part itself, or anything but the fill

    Scratch<uint8_t> out_;
    size_t out_stride_ = 0;
    std::vector<int> columns_;  // without a resize: where in the source each column is; -1 for the fill

    HorizontalPass pass_{};
    std::vector<Taps> taps_;
    std::vector<int32_t> weights_, offsets_;
    Scratch<int16_t> packed_weights_;
    Scratch<uint8_t> shuffles_;

    // Rows after the horizontal pass. Source row y is in slot y % ring_rows_.size().
    Scratch<int16_t> ring_;
    std::vector<int> ring_rows_;
    std::vector<const int16_t*> tap_rows_;
    size_t ring_stride_ = 0;
};

}  // namespace recio
