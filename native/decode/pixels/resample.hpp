// Runs one Resample of kernels/geometry.cuh on the CPU, a row at a time.
#pragma once

#include <vector>

#include "decode/pixels/rows.hpp"

namespace recio {

// The output of one resample: its crops, its resize or blur, its padding and its flips.
class ResampleRows final : public RowSource {
public:
    explicit ResampleRows(const SimdOps& simd) : simd_(simd) {}

    // Serves `window` of the resample's output. `source` serves `source_window`, and must outlive the reads.
    // `batch_channels` is the count that a grey source is widened to if the fill has colour.
    void open(const Resample& resample, const Rect& window, RowSource& source, const Rect& source_window,
              int batch_channels);
    void read(int y, const uint8_t** planes) override;

private:
    void plan_copy();
    void plan_resize();
    // Fills `taps_` and `weights_` for the horizontal pass, and returns the largest count of taps.
    int find_column_taps(int weight_stride);
    // Fills `offsets_` and `shuffles_`. Returns false if some outputs are too far apart to share a load.
    bool plan_shuffles();
    // Arranges `weights_` in `packed_weights_` as `pass_` needs them.
    void pack_weights(int weight_stride);

    void read_source(int y, const uint8_t** planes);
    void copy_row(int y, const uint8_t** planes);
    void resize_row(int position);
    uint8_t* out_row(int channel) const { return out_.data() + channel * out_stride_; }

    const SimdOps& simd_;
    Resample resample_{};
    Filter filter_ = kNearest;
    Rect window_{};
    Rect source_window_{};
    RowSource* source_ = nullptr;
    // The window's columns from `begin_` to `end_` - 1 are done by vector code, and the rest is padding.
    // A resize also does the padding in vector code, unless that is a constant.
    int begin_ = 0;
    int end_ = 0;

    Scratch<uint8_t> out_;
    size_t out_stride_ = 0;
    // Without a resize, this has each column's place in the source's window, or -1 for the fill.
    std::vector<int> columns_;

    HorizontalPass pass_{};
    std::vector<Taps> taps_;        // by column, padded to an even number of groups
    std::vector<int32_t> weights_;  // first those of all columns, and later those of the current row
    std::vector<int32_t> offsets_;
    Scratch<int16_t> packed_weights_;
    Scratch<uint8_t> shuffles_;

    // The rows that have been through the horizontal pass. Source row y goes into slot y % row_in_slot_.size().
    Scratch<int16_t> ring_;
    std::vector<int> row_in_slot_;
    std::vector<const int16_t*> tap_rows_;  // the ones that the current output row blends
    size_t ring_stride_ = 0;
};

}  // namespace recio
