#include "decode/pixels/resample.hpp"

#include <algorithm>
#include <utility>

namespace recio {

void ResampleRows::open(const Resample& stage, const Rect& window, RowSource& source, const Rect& source_window,
                        int most_channels) {
    stage_ = stage, window_ = window, source_ = &source, source_window_ = source_window;
    filter_ = filter_of(stage);
    const bool coloured_fill = std::count(stage.fill, stage.fill + most_channels, stage.fill[0]) < most_channels;
    channels = coloured_fill ? most_channels : source.channels;
    out_stride_ = round_up(window.width, 64) + 64;
    out_.reserve(out_stride_ * channels);

    const Axis& x = stage.x;
    const int before =
        x.out_flipped ? x.out_start + x.out_length - x.keep_start - x.keep_length : x.keep_start - x.out_start;
    begin_ = clamp(before - window.x, 0, window.width);
    end_ = clamp(before + x.keep_length - window.x, 0, window.width);
    resizes(stage) ? plan_horizontal() : plan_copy();
}

void ResampleRows::plan_copy() {
    const Axis& x = stage_.x;
    columns_.resize(window_.width);
    for (int i = 0; i < window_.width; ++i) {
        const int at = scaled_position(x, stage_.pad_mode, window_.x + i);
        columns_[i] = at < 0 ? -1 : x.box_start + (x.box_flipped ? x.box_length - 1 - at : at) - source_window_.x;
    }
}

void ResampleRows::plan_horizontal() {
    if (stage_.pad_mode != kConstant) begin_ = 0, end_ = window_.width;
    const int lanes = simd_.lanes, group = 4 * lanes, most = max_taps(stage_.x, filter_);
    const int count = end_ - begin_, padded = int(round_up(count, 2 * group));
    ring_stride_ = padded;
    const int most_rows = max_taps(stage_.y, filter_);
    ring_rows_.assign(most_rows, -1);
    tap_rows_.resize(most_rows + 1);
    ring_.reserve(ring_stride_ * channels * most_rows);
    weights_.resize(std::max(size_t(count) * most, size_t(most_rows) + 1));
    if (!count) return;

    // Taps relative to the source's window, with those outside the box folded onto its edge.
    taps_.resize(padded);
    int longest = 1;
    for (int i = 0; i < count; ++i) {
        int32_t* weights = &weights_[size_t(i) * most];
        const int at = scaled_position(stage_.x, stage_.pad_mode, window_.x + begin_ + i);
        const Taps taps = input_taps(stage_.x, filter_, at, weights);
        const int first = clamp_to_box(stage_.x, taps.first),
                  last = clamp_to_box(stage_.x, taps.first + taps.count - 1);
        for (int t = 0; last - first + 1 < taps.count && t < taps.count; ++t)
            weights[clamp_to_box(stage_.x, taps.first + t) - first] += std::exchange(weights[t], 0);
        taps_[i] = {first - source_window_.x, last - first + 1};
        longest = greater(longest, taps_[i].count);
    }
    std::fill(taps_.begin() + count, taps_.end(), Taps{taps_[count - 1].first, 0});

    const int per_load = 4 * simd_.load_lanes;
    bool wide = longest > 16;
    offsets_.resize(padded);
    uint8_t* shuffles = shuffles_.reserve(size_t(padded) * 4);
    for (int start = 0; start < padded && !wide; start += per_load) {
        int base = taps_[start].first;
        for (int i = start; i < start + per_load; ++i) base = lesser(base, taps_[i].first);
        offsets_[start / 4] = base;
        for (int i = start; i < start + per_load; ++i) {
            const uint32_t at = uint32_t(taps_[i].first - base), pair = at | (at + 1) << 16 | 0x80008000u;
            wide |= at + 1 >= uint32_t(4 * per_load);
            std::memcpy(shuffles + 4 * i, &pair, 4);
        }
    }

    const int per_step = wide ? 8 : 2, steps = ceil_div(longest, per_step), vector = 8 * lanes;
    const size_t total = size_t(padded) * steps * per_step * 2;
    int16_t* packed = packed_weights_.reserve(total);
    std::fill_n(packed, total, int16_t(0));
    const bool split = !is_plain_blend(filter_);
    for (int i = 0; i < padded; ++i) {
        if (wide) offsets_[i] = taps_[i].first;
        const int within = i & (group - 1);
        const size_t sequence = wide ? (i - within) / lanes + within % 4 : i / group;
        int16_t* out = packed + sequence * steps * 2 * vector + (wide ? within / 4 * 8 : within * 2);
        for (int t = 0; t < taps_[i].count; ++t) {
            const int32_t weight = weights_[size_t(i) * most + t];
            const int at = wide ? t / 8 * 2 * vector + t % 8 : t / 2 * 2 * vector + t % 2;
            out[at] = int16_t(split ? weight & ((1 << kLowWeightBits) - 1) : weight);
            out[at + vector] = int16_t(weight >> kLowWeightBits);
        }
    }
    pass_ = {filter_, padded / group, wide, steps, offsets_.data(), shuffles, packed};
}

void ResampleRows::read_source(int y, const uint8_t** planes) {
    source_->read(y, planes);
    std::fill(planes + source_->channels, planes + channels, planes[0]);
}

void ResampleRows::read(int y, const uint8_t** planes) {
    const int at = scaled_position(stage_.y, stage_.pad_mode, y);
    for (int c = 0; c < channels; ++c) planes[c] = out_row(c);
    if (at < 0) {
        for (int c = 0; c < channels; ++c) std::memset(out_row(c), stage_.fill[c], window_.width);
    } else if (resizes(stage_)) {
        resize_row(at);
    } else {
        copy_row(stage_.y.box_start + (stage_.y.box_flipped ? stage_.y.box_length - 1 - at : at), planes);
    }
}

void ResampleRows::copy_row(int y, const uint8_t** planes) {
    const uint8_t* in[kMaxChannels];
    read_source(y, in);
    const bool mirrored = stage_.x.box_flipped != stage_.x.out_flipped;
    const int count = end_ - begin_;
    for (int c = 0; c < channels; ++c) {
        if (count == window_.width && !mirrored) {
            planes[c] = in[c] + columns_[0];
            continue;
        }
        uint8_t* out = out_row(c);
        if (count && mirrored) simd_.reverse(in[c] + columns_[end_ - 1], count, out + begin_);
        if (count && !mirrored) std::memcpy(out + begin_, in[c] + columns_[begin_], count);
        auto pad = [&](int i) { out[i] = columns_[i] < 0 ? stage_.fill[c] : in[c][columns_[i]]; };
        for (int i = 0; i < begin_; ++i) pad(i);
        for (int i = end_; i < window_.width; ++i) pad(i);
    }
}

void ResampleRows::resize_row(int position) {
    if (begin_ < end_) {
        const Taps taps = input_taps(stage_.y, filter_, position, weights_.data());
        for (int t = 0; t < taps.count; ++t) {
            const int y = clamp_to_box(stage_.y, taps.first + t);
            const uint32_t slot = uint32_t(y) % uint32_t(ring_rows_.size());
            int16_t* row = ring_.data() + slot * ring_stride_ * channels;
            tap_rows_[t] = row;
            if (std::exchange(ring_rows_[slot], y) == y) continue;
            const uint8_t* in[kMaxChannels];
            read_source(y, in);
            simd_.horizontal(pass_, in, channels, row, ring_stride_);
        }
        tap_rows_[taps.count] = tap_rows_[0], weights_[taps.count] = 0;
        simd_.vertical(filter_, tap_rows_.data(), weights_.data(), taps.count, ring_stride_, channels,
                       out_row(0) + begin_, out_stride_);
    }
    for (int c = 0; end_ - begin_ < window_.width && c < channels; ++c) {
        std::memset(out_row(c), stage_.fill[c], begin_);
        std::memset(out_row(c) + end_, stage_.fill[c], window_.width - end_);
    }
}

}  // namespace recio
