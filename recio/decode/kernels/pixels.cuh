// What one GPU thread does for one pixel: colour conversion, a pass of the plan, and the final store.
// Pixels are packed into 32 bits, with channel c in byte c. A grey pixel has three equal channels.
#pragma once

#include "segment.cuh"

namespace recio {

RECIO_SHARED uint32_t gray_pixel(int level) { return level * 0x010101u; }

// Returns pixel (x, y) of the displayed image, from the sample's decoded planes.
RECIO_SHARED uint32_t decoded_pixel(const Sample& sample, const uint8_t* workspace, int x, int y) {
    const Frame& frame = sample.frame;
    if (sample.orientation.swap) swap_values(x, y);
    if (sample.orientation.mirror_x) x = frame.width - 1 - x;
    if (sample.orientation.mirror_y) y = frame.height - 1 - y;

    // These three count chroma samples. Luma has `sampling_x` by `sampling_y` for each.
    const int left = sample.mcus.x * 8;
    const int top = sample.mcus.y * 8;
    const uint32_t stride = sample.mcus.width * 8;
    const uint64_t luma_row = sample.planes[0] + (y - top * frame.sampling_y) * stride * frame.sampling_x;
    const int luma = workspace[luma_row + x - left * frame.sampling_x];
    if (frame.components == 1 || sample.color == kLuma) return gray_pixel(luma);

    int chroma[2];
    const ChromaPair across = chroma_pair(frame, x, frame.width, frame.sampling_x);
    const ChromaPair down = chroma_pair(frame, y, frame.height, frame.sampling_y);
    RECIO_UNROLL
    for (int i = 0; i < 2; ++i) {
        const uint8_t* plane = workspace + sample.planes[i + 1] - left;
        const uint8_t* near = plane + (down.near - top) * stride;
        const uint8_t* far = plane + (down.far - top) * stride;
        chroma[i] = near[across.near];
        if (luma_blocks_per_mcu(frame) > 1) {
            const int sixteenths = 9 * chroma[i] + 3 * (near[across.far] + far[across.near]) + far[across.far];
            chroma[i] = (sixteenths + chroma_bias(frame, x, y)) >> 4;
        }
    }
    const int cb = chroma[0] - 128;
    const int cr = chroma[1] - 128;
    const int r = clamp(luma + ((kRedPerCr * cr + 32768) >> 16), 0, 255);
    const int g = clamp(luma + ((kGreenPerCb * cb + kGreenPerCr * cr + 32768) >> 16), 0, 255);
    const int b = clamp(luma + ((kBluePerCb * cb + 32768) >> 16), 0, 255);
    return sample.color == kGray ? gray_pixel(gray_of(r, g, b)) : pack_pixel(r, g, b);
}

// Writes the taps of one output column (axis 0) or row (axis 1), and then their weights.
RECIO_SHARED void write_taps(const Resample& resample, int axis, int output, int32_t* out) {
    const Axis& along = axis ? resample.y : resample.x;
    const Filter filter = filter_of(resample);
    const int position = scaled_position(along, resample.pad_mode, output);
    const Taps taps = input_taps(along, filter, position, out + kTapsWords);
    out[0] = taps.first;
    out[1] = taps.count;
}

// Reads what write_taps wrote.
struct StoredTaps {
    const int32_t* words;
};

RECIO_SHARED int first_tap(StoredTaps taps) { return taps.words[0]; }
RECIO_SHARED int tap_count(StoredTaps taps) { return taps.words[1]; }
RECIO_SHARED int tap_weight(StoredTaps taps, int tap) { return taps.words[kTapsWords + tap]; }

RECIO_SHARED StoredTaps stored_taps(const DevicePass& pass, const uint8_t* workspace, int axis, int output) {
    return {reinterpret_cast<const int32_t*>(workspace + pass.taps[axis]) + output * pass.tap_strides[axis]};
}

// Runs both passes of a resize for one pixel, rounding between them as the CPU does. `in` holds `window`.
// `Plain` says that the filter is OpenCV's, whose taps may reach past the box. The window then ends where the box does.
template <int Channels, bool Plain>
RECIO_SHARED uint32_t blend_pixel(const Resample& resample, const uint32_t* in, const Rect& window, StoredTaps across,
                                  StoredTaps down) {
    const Filter filter = Plain ? resample.filter : kBilinear;  // All other filters round alike.
    const int first_shift = horizontal_shift(filter);
    const int second_shift = vertical_shift(filter);
    const int left = first_tap(across) - window.x;
    const int columns = tap_count(across);
    const int top = first_tap(down) - window.y;
    const int rows = tap_count(down);
    int totals[Channels] = {};
    for (int row = 0; row < rows; ++row) {
        const int y = Plain ? clamp(top + row, 0, window.height - 1) : top + row;
        const uint32_t* line = in + uint64_t(y) * window.width;
        int sums[Channels] = {};
        for (int column = 0; column < columns; ++column) {
            const uint32_t pixel = line[Plain ? clamp(left + column, 0, window.width - 1) : left + column];
            const int weight = tap_weight(across, column);
            RECIO_UNROLL
            for (int channel = 0; channel < Channels; ++channel) sums[channel] += channel_of(pixel, channel) * weight;
        }
        const int weight = tap_weight(down, row);
        RECIO_UNROLL
        for (int channel = 0; channel < Channels; ++channel) {
            const int sum = sums[channel];
            const int value =
                Plain ? sum >> first_shift : clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255);
            totals[channel] += filter == kPlainBilinear ? value * weight >> 16 : value * weight;
        }
    }
    uint32_t pixel = 0;
    RECIO_UNROLL
    for (int channel = 0; channel < Channels; ++channel) {
        const int level = clamp((totals[channel] + (1 << (second_shift - 1))) >> second_shift, 0, 255);
        pixel |= uint32_t(level) << (8 * channel);
    }
    return pixel;
}

// Returns pixel (x, y) of the window `pass.out`, for a pass that resamples.
RECIO_SHARED uint32_t resample_pixel(const DevicePass& pass, const uint8_t* workspace, int x, int y) {
    const Resample& resample = pass.resample;
    const StoredTaps across = stored_taps(pass, workspace, 0, x);
    const StoredTaps down = stored_taps(pass, workspace, 1, y);
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace + pass.input);
    if (!tap_count(across) || !tap_count(down)) return pack_pixel(resample.fill[0], resample.fill[1], resample.fill[2]);
    const Filter filter = filter_of(resample);
    if (filter == kNearest || filter == kPlainNearest)
        return in[uint64_t(first_tap(down) - pass.in.y) * pass.in.width + first_tap(across) - pass.in.x];
    return is_plain_blend(filter) ? blend_pixel<3, true>(resample, in, pass.in, across, down)
                                  : blend_pixel<3, false>(resample, in, pass.in, across, down);
}

// Returns whether a resample blends in two passes with 8-bit pixels between them, as Pillow does.
RECIO_SHARED bool blends_in_bytes(const Resample& resample) {
    const Filter filter = filter_of(resample);
    return filter != kNearest && filter != kPlainNearest && !is_plain_blend(filter);
}

// Runs one of those two passes for one pixel. The taps' pixels start at `in`, and are `stride` apart.
RECIO_SHARED uint32_t blend_line(const uint32_t* in, int stride, StoredTaps taps, int count) {
    constexpr int kHalf = 1 << (kWeightBits - 1);
    int sums[3] = {kHalf, kHalf, kHalf};
    RECIO_NO_UNROLL
    for (int tap = 0; tap < count; ++tap) {
        const uint32_t pixel = in[tap * stride];
        const int weight = tap_weight(taps, tap);
        RECIO_UNROLL
        for (int channel = 0; channel < 3; ++channel) sums[channel] += channel_of(pixel, channel) * weight;
    }
    RECIO_UNROLL
    for (int channel = 0; channel < 3; ++channel) sums[channel] = clamp(sums[channel] >> kWeightBits, 0, 255);
    return pack_pixel(sums[0], sums[1], sums[2]);
}

// Returns pixel (x, y) of the window `pass.out`, for a pass that has an effect.
RECIO_SHARED uint32_t effect_pixel(const DevicePass& pass, const uint8_t* workspace, int x, int y) {
    const Effect& effect = pass.effect;
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace + pass.input);
    const int width = pass.in.width;
    const int height = pass.in.height;
    x += pass.out.x;
    y += pass.out.y;
    if (effect.kind == kWarp) return warp_pixel(effect, effect.filter, in, width, height, x, y);

    const uint32_t* here = in + (y * width + x);
    int r = channel_of(*here, 0);
    int g = channel_of(*here, 1);
    int b = channel_of(*here, 2);
    if (uses_levels(effect.kind)) {
        const Levels& levels = *reinterpret_cast<const Levels*>(workspace + pass.levels);
        auto mapped = [&](int channel, int level) {
            return effect.kind == kContrast ? blend(levels.gray_mean, level, effect.amount)
                                            : levels.tables[channel][level];
        };
        r = mapped(0, r);
        g = mapped(1, g);
        b = mapped(2, b);
    } else if (effect.kind != kSharpness) {
        adjust_pixel(effect.kind, effect.amount, r, g, b);
    } else if (contains({1, 1, greater(width - 2, 0), greater(height - 2, 0)}, x, y)) {
        uint32_t red_blue_sums = 0;  // 16 bits each
        uint32_t green_sum = 0;
        RECIO_UNROLL
        for (int tap = 0; tap < 9; ++tap) {
            const uint32_t pixel = here[(tap / 3 - 1) * width + tap % 3 - 1];
            red_blue_sums += pixel & 0xFF00FF;
            green_sum += channel_of(pixel, 1);
        }
        r = sharpen(r, red_blue_sums & 0xFFFF, effect.amount);
        g = sharpen(g, green_sum, effect.amount);
        b = sharpen(b, red_blue_sums >> 16, effect.amount);
    }
    return pack_pixel(r, g, b);
}

// Normalises or erases pixel (x, y), and writes it to the sample's image. Where erasures overlap, the last one wins.
// `erasure_count` is the sample's own, which the caller reads once for all its pixels.
RECIO_SHARED void store_pixel(const Format& format, const Sample& sample, int erasure_count, uint8_t* image, int x,
                              int y, uint32_t pixel) {
    const int at = y * format.width + x;
    int erasure = erasure_count - 1;
    while (erasure >= 0 && !contains(sample.erasures[erasure].box, x, y)) --erasure;
    if (erasure >= 0) {
        for (int channel = 0; channel < format.channels; ++channel)
            store_value(format.dtype, image, value_index(format, at, channel),
                        erased_value(sample.erasures[erasure], at, channel));
        return;
    }
    RECIO_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
        if (channel >= format.channels) break;
        const float level = float(channel_of(pixel, format.bgr ? 2 - channel : channel));
        store_value(format.dtype, image, value_index(format, at, channel),
                    format.dtype == kUint8 ? level : level * format.scale[channel] + format.bias[channel]);
    }
}

}  // namespace recio
