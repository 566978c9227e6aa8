// What one GPU thread does for one pixel: colour conversion, a pass of the plan, and the final store.
// A pixel in flight is 32 bits, with channel c in byte c; a grey one has three equal channels.
#pragma once

#include "segment.cuh"

namespace recio {

// Pixel (x, y) of the displayed image.
RECIO_SHARED uint32_t decoded_pixel(const Sample& sample, const uint8_t* workspace, int x, int y) {
    const Frame& frame = sample.frame;
    if (sample.orientation.swap) {
        const int kept = x;
        x = y, y = kept;
    }
    if (sample.orientation.mirror_x) x = frame.width - 1 - x;
    if (sample.orientation.mirror_y) y = frame.height - 1 - y;
    const int left = sample.mcus.x * 8, top = sample.mcus.y * 8;
    const uint32_t stride = sample.mcus.width * 8;  // of chroma
    const int luma = workspace[sample.planes[0] + (y - top * frame.v) * stride * frame.h + x - left * frame.h];
    if (frame.components == 1 || sample.color == kLuma) return luma * 0x010101u;

    int chroma[2];
    const ChromaPair across = chroma_pair(frame, x, frame.width, frame.h),
                     down = chroma_pair(frame, y, frame.height, frame.v);
    RECIO_UNROLL
    for (int c = 0; c < 2; ++c) {
        const uint8_t* plane = workspace + sample.planes[c + 1] - left;
        const uint8_t *near = plane + (down.near - top) * stride, *far = plane + (down.far - top) * stride;
        chroma[c] = near[across.near];
        if (frame.h * frame.v > 1)
            chroma[c] = (9 * chroma[c] + 3 * (near[across.far] + far[across.near]) + far[across.far] +
                         chroma_bias(frame, x, y)) >>
                        4;
    }
    const int cb = chroma[0] - 128, cr = chroma[1] - 128;
    const int r = clamp(luma + ((91881 * cr + 32768) >> 16), 0, 255);
    const int g = clamp(luma + ((-22554 * cb - 46802 * cr + 32768) >> 16), 0, 255);
    const int b = clamp(luma + ((116130 * cb + 32768) >> 16), 0, 255);
    return sample.color == kGray ? gray_of(r, g, b) * 0x010101u : r | g << 8 | b << 16;
}

RECIO_SHARED void write_taps(const Resample& stage, int axis, int output, int32_t* out) {
    const Axis& along = axis ? stage.y : stage.x;
    const Taps taps = input_taps(along, filter_of(stage), scaled_position(along, stage.pad_mode, output), out + 2);
    out[0] = taps.first, out[1] = taps.count;
}

// Both passes of the resize for one pixel. `across` and `down` come from write_taps; `in` holds `window`.
template <int Channels, bool Plain>
RECIO_SHARED uint32_t blend_pixel(const Resample& stage, const uint32_t* in, const Rect& window, const int32_t* across,
                                  const int32_t* down) {
    const Filter filter = Plain ? stage.filter : kBilinear;
    const int first_shift = horizontal_shift(filter), second_shift = vertical_shift(filter);
    const int left = across[0] - window.x, columns = across[1], top = down[0] - window.y, rows = down[1];
    int totals[Channels] = {};
    for (int j = 0; j < rows; ++j) {
        // The window ends where the box does, wherever a tap reaches past that.
        const uint32_t* row = in + uint64_t(Plain ? clamp(top + j, 0, window.height - 1) : top + j) * window.width;
        int sums[Channels] = {};
        for (int i = 0; i < columns; ++i) {
            const uint32_t pixel = row[Plain ? clamp(left + i, 0, window.width - 1) : left + i];
            const int weight = across[2 + i];
            RECIO_UNROLL
            for (int c = 0; c < Channels; ++c) sums[c] += channel_of(pixel, c) * weight;
        }
        const int weight = down[2 + j];
        RECIO_UNROLL
        for (int c = 0; c < Channels; ++c) {
            const int value =
                Plain ? sums[c] >> first_shift : clamp((sums[c] + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255);
            totals[c] += filter == kPlainBilinear ? value * weight >> 16 : value * weight;
        }
    }
    uint32_t pixel = 0;
    RECIO_UNROLL
    for (int c = 0; c < Channels; ++c)
        pixel |= uint32_t(clamp((totals[c] + (1 << (second_shift - 1))) >> second_shift, 0, 255)) << (8 * c);
    return pixel;
}

// Pixel (x, y) of the window `pass.out`.
RECIO_SHARED uint32_t stage_pixel(const DevicePass& pass, const uint8_t* workspace, int x, int y) {
    const Resample& stage = pass.resample;
    const int32_t* across = reinterpret_cast<const int32_t*>(workspace + pass.taps[0]) + x * pass.tap_strides[0];
    const int32_t* down = reinterpret_cast<const int32_t*>(workspace + pass.taps[1]) + y * pass.tap_strides[1];
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace + pass.input);
    if (!across[1] || !down[1]) return stage.fill[0] | stage.fill[1] << 8 | stage.fill[2] << 16;
    const Filter filter = filter_of(stage);
    if (filter == kNearest || filter == kPlainNearest)
        return in[uint64_t(down[0] - pass.in.y) * pass.in.width + across[0] - pass.in.x];
    return is_plain_blend(filter) ? blend_pixel<3, true>(stage, in, pass.in, across, down)
                                  : blend_pixel<3, false>(stage, in, pass.in, across, down);
}

// Likewise.
RECIO_SHARED uint32_t effect_pixel(const DevicePass& pass, const uint8_t* workspace, int x, int y) {
    const Effect& effect = pass.effect;
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace + pass.input);
    const int width = pass.in.width, height = pass.in.height;
    x += pass.out.x, y += pass.out.y;
    if (effect.kind == kWarp) return warp_pixel(effect, effect.filter, in, width, height, x, y);
    in += y * width + x;
    int r = channel_of(*in, 0), g = channel_of(*in, 1), b = channel_of(*in, 2);
    if (uses_table(effect.kind)) {
        const Levels& levels = *reinterpret_cast<const Levels*>(workspace + pass.levels);
        auto mapped = [&](int c, int level) {
            return effect.kind == kContrast ? blend(levels.gray_mean, level, effect.amount) : levels.tables[c][level];
        };
        r = mapped(0, r), g = mapped(1, g), b = mapped(2, b);
    } else if (effect.kind != kSharpness) {
        adjust_pixel(effect.kind, effect.amount, r, g, b);
    } else if (contains({1, 1, greater(width - 2, 0), greater(height - 2, 0)}, x, y)) {
        uint32_t outer = 0, middle = 0;
        RECIO_UNROLL
        for (int tap = 0; tap < 9; ++tap) {
            const uint32_t pixel = in[(tap / 3 - 1) * width + tap % 3 - 1];
            outer += pixel & 0xFF00FF, middle += channel_of(pixel, 1);
        }
        r = sharpen(r, outer & 0xFFFF, effect.amount), g = sharpen(g, middle, effect.amount);
        b = sharpen(b, outer >> 16, effect.amount);
    }
    return r | g << 8 | b << 16;
}

// Writes pixel (x, y) of an image. `erasures` is the sample's count of them.
RECIO_SHARED void store_pixel(const Format& format, const Sample& sample, int erasures, uint8_t* image, int x, int y,
                              uint32_t pixel) {
    const int at = y * format.width + x;
    int erased = erasures - 1;
    while (erased >= 0 && !contains(sample.erasures[erased].box, x, y)) --erased;
    if (erased >= 0) {
        for (int c = 0; c < format.channels; ++c)
            store_value(format.dtype, image, value_index(format, at, c), erased_value(sample.erasures[erased], at, c));
        return;
    }
    RECIO_UNROLL
    for (int c = 0; c < 3; ++c) {
        if (c >= format.channels) break;
        const float level = float(channel_of(pixel, format.bgr ? 2 - c : c));
        store_value(format.dtype, image, value_index(format, at, c),
                    format.dtype == kUint8 ? level : level * format.scale[c] + format.bias[c]);
    }
}

}  // namespace recio
