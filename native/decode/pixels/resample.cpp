#include "decode/pixels/resample.hpp"

#include <algorithm>
#include <utility>

namespace recio {
namespace {

// Returns the input that a position of an unscaled box shows.
int input_position(const Axis& axis, int position) {
    return axis.box_start + (axis.box_flipped ? axis.box_length - 1 - position : position);
}

// Returns how many outputs of padding come before the kept part. It is negative if they start inside that part.
int padding_before(const Axis& axis) {
    if (axis.out_flipped) return axis.out_start + axis.out_length - axis.keep_start - axis.keep_length;
    return axis.keep_start - axis.out_start;
}

}  // namespace

void ResampleRows::open(const Resample& resample, const Rect& window, RowSource& source, const Rect& source_window,
                        int batch_channels) {
    resample_ = resample;
    window_ = window;
    source_ = &source;
    source_window_ = source_window;
    filter_ = filter_of(resample);
    const uint8_t* fill = resample.fill;
    const bool fill_has_color = std::count(fill, fill + batch_channels, fill[0]) < batch_channels;
    channels = fill_has_color ? batch_channels : source.channels;
    out_stride_ = round_up(window.width, 64) + 64;
    out_.reserve(out_stride_ * channels);

    const int before = padding_before(resample.x);
    begin_ = clamp(before - window.x, 0, window.width);
    end_ = clamp(before + resample.x.keep_length - window.x, 0, window.width);
    if (resizes(resample)) {
        plan_resize();
    } else {
        plan_copy();
    }
}

void ResampleRows::plan_copy() {
    columns_.resize(window_.width);
    for (int column = 0; column < window_.width; ++column) {
        const int position = scaled_position(resample_.x, resample_.pad_mode, window_.x + column);
        columns_[column] = position < 0 ? -1 : input_position(resample_.x, position) - source_window_.x;
    }
}

void ResampleRows::plan_resize() {
    if (resample_.pad_mode != kConstant) {
        begin_ = 0;
        end_ = window_.width;
    }
    const int columns = end_ - begin_;
    const int group = 4 * simd_.lanes;
    const int padded_columns = int(round_up(columns, 2 * group));
    const int weight_stride = max_taps(resample_.x, filter_);
    const int most_rows = max_taps(resample_.y, filter_);
    ring_stride_ = padded_columns;
    row_in_slot_.assign(most_rows, -1);
    tap_rows_.resize(most_rows + 1);
    ring_.reserve(ring_stride_ * channels * most_rows);
    weights_.resize(std::max(size_t(columns) * weight_stride, size_t(most_rows) + 1));
    if (!columns) return;

    taps_.resize(padded_columns);
    offsets_.resize(padded_columns);
    shuffles_.reserve(size_t(padded_columns) * 4);
    const int most_taps = find_column_taps(weight_stride);
    pass_.filter = filter_;
    pass_.groups = padded_columns / group;
    pass_.wide = most_taps > 16 || !plan_shuffles();
    pass_.steps = ceil_div(most_taps, pass_.wide ? 8 : 2);
    if (pass_.wide) {
        for (int column = 0; column < padded_columns; ++column) offsets_[column] = taps_[column].first;
    }
    pack_weights(weight_stride);
    pass_.offsets = offsets_.data();
    pass_.shuffles = shuffles_.data();
    pass_.weights = packed_weights_.data();
}

int ResampleRows::find_column_taps(int weight_stride) {
    const Axis& axis = resample_.x;
    const int columns = end_ - begin_;
    int most_taps = 1;
    for (int column = 0; column < columns; ++column) {
        int32_t* weights = &weights_[size_t(column) * weight_stride];
        const int position = scaled_position(axis, resample_.pad_mode, window_.x + begin_ + column);
        const Taps taps = input_taps(axis, filter_, position, weights);
        const int first = clamp_to_box(axis, taps.first);
        const int count = clamp_to_box(axis, taps.first + taps.count - 1) - first + 1;
        if (count < taps.count) {  // Fold the taps outside the box onto its edge.
            for (int tap = 0; tap < taps.count; ++tap)
                weights[clamp_to_box(axis, taps.first + tap) - first] += std::exchange(weights[tap], 0);
        }
        taps_[column] = {first - source_window_.x, count};
        most_taps = greater(most_taps, count);
    }
    std::fill(taps_.begin() + columns, taps_.end(), Taps{taps_[columns - 1].first, 0});
    return most_taps;
}

bool ResampleRows::plan_shuffles() {
    const int padded_columns = int(taps_.size());
    const int columns_per_load = 4 * simd_.load_lanes;
    const uint32_t bytes_per_load = 16 * simd_.load_lanes;
    uint8_t* shuffles = shuffles_.data();
    bool too_far = false;
    for (int start = 0; start < padded_columns && !too_far; start += columns_per_load) {
        const int end = start + columns_per_load;
        int offset = taps_[start].first;
        for (int column = start; column < end; ++column) offset = lesser(offset, taps_[column].first);
        offsets_[start / 4] = offset;
        for (int column = start; column < end; ++column) {
            // A column picks two neighbouring bytes. An index of 0x80 gives a zero, which widens each to 16 bits.
            const uint32_t byte = uint32_t(taps_[column].first - offset);
            const uint32_t indices = byte | (byte + 1) << 16 | 0x80008000u;
            too_far |= byte + 1 >= bytes_per_load;
            std::memcpy(shuffles + 4 * column, &indices, 4);
        }
    }
    return !too_far;
}

// The horizontal pass reads the weights in sequences, each of `steps` pairs of vectors. Usually a sequence serves a
// whole group, with two taps of each column in a step. If the pass is wide, a sequence serves one column in each
// 128-bit lane, with eight of its taps in a step.
void ResampleRows::pack_weights(int weight_stride) {
    const int padded_columns = int(taps_.size());
    const int lanes = simd_.lanes;
    const int group = 4 * lanes;
    const int vector_size = 8 * lanes;  // in weights
    const int steps = pass_.steps;
    const bool wide = pass_.wide;
    const bool split = !is_plain_blend(filter_);

    const size_t total = size_t(padded_columns) * steps * (wide ? 8 : 2) * 2;
    int16_t* packed = packed_weights_.reserve(total);
    std::fill_n(packed, total, int16_t(0));
    for (int column = 0; column < padded_columns; ++column) {
        const int in_group = column & (group - 1);
        const size_t sequence = wide ? (column - in_group) / lanes + in_group % 4 : column / group;
        int16_t* out = packed + sequence * steps * 2 * vector_size + (wide ? in_group / 4 * 8 : in_group * 2);
        for (int tap = 0; tap < taps_[column].count; ++tap) {
            const int32_t weight = weights_[size_t(column) * weight_stride + tap];
            const int at = wide ? tap / 8 * 2 * vector_size + tap % 8 : tap / 2 * 2 * vector_size + tap % 2;
            out[at] = int16_t(split ? low_weight(weight) : weight);
            out[at + vector_size] = int16_t(high_weight(weight));
        }
    }
}

void ResampleRows::read_source(int y, const uint8_t** planes) {
    source_->read(y, planes);
    std::fill(planes + source_->channels, planes + channels, planes[0]);
}

void ResampleRows::read(int y, const uint8_t** planes) {
    const int position = scaled_position(resample_.y, resample_.pad_mode, y);
    for (int channel = 0; channel < channels; ++channel) planes[channel] = out_row(channel);
    if (position < 0) {
        for (int channel = 0; channel < channels; ++channel)
            std::memset(out_row(channel), resample_.fill[channel], window_.width);
    } else if (resizes(resample_)) {
        resize_row(position);
    } else {
        copy_row(input_position(resample_.y, position), planes);
    }
}

void ResampleRows::copy_row(int y, const uint8_t** planes) {
    const uint8_t* source_planes[kMaxChannels];
    read_source(y, source_planes);
    const bool mirrored = resample_.x.box_flipped != resample_.x.out_flipped;
    const int count = end_ - begin_;
    for (int channel = 0; channel < channels; ++channel) {
        const uint8_t* in = source_planes[channel];
        if (count == window_.width && !mirrored) {  // A plain crop copies nothing.
            planes[channel] = in + columns_[0];
            continue;
        }
        uint8_t* out = out_row(channel);
        if (count && mirrored) simd_.reverse(in + columns_[end_ - 1], count, out + begin_);
        if (count && !mirrored) std::memcpy(out + begin_, in + columns_[begin_], count);
        auto pad = [&](int column) {
            out[column] = columns_[column] < 0 ? resample_.fill[channel] : in[columns_[column]];
        };
        for (int column = 0; column < begin_; ++column) pad(column);
        for (int column = end_; column < window_.width; ++column) pad(column);
    }
}

void ResampleRows::resize_row(int position) {
    if (begin_ < end_) {
        const Taps taps = input_taps(resample_.y, filter_, position, weights_.data());
        for (int tap = 0; tap < taps.count; ++tap) {
            const int y = clamp_to_box(resample_.y, taps.first + tap);
            const uint32_t slot = uint32_t(y) % uint32_t(row_in_slot_.size());
            int16_t* row = ring_.data() + slot * ring_stride_ * channels;
            tap_rows_[tap] = row;
            if (row_in_slot_[slot] == y) continue;
            row_in_slot_[slot] = y;
            const uint8_t* in[kMaxChannels];
            read_source(y, in);
            simd_.horizontal(pass_, in, channels, row, ring_stride_);
        }
        // The vertical pass takes rows in pairs, so it may need one more that weighs nothing.
        tap_rows_[taps.count] = tap_rows_[0];
        weights_[taps.count] = 0;
        simd_.vertical(filter_, tap_rows_.data(), weights_.data(), taps.count, ring_stride_, channels,
                       out_row(0) + begin_, out_stride_);
    }
    if (end_ - begin_ == window_.width) return;
    for (int channel = 0; channel < channels; ++channel) {
        std::memset(out_row(channel), resample_.fill[channel], begin_);
        std::memset(out_row(channel) + end_, resample_.fill[channel], window_.width - end_);
    }
}

}  // namespace recio
