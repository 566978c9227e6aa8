#include "decode/pixels/rows.hpp"

#include <algorithm>

namespace recio {

void ArrayRows::open(const PixelArray& array, const Rect& window) {
    array_ = array, window_ = window, channels = array.channels;
    row_.reserve(size_t(window.width) * channels);
}

void ArrayRows::read(int y, const uint8_t** planes) {
    if (array_.planar) {
        for (int c = 0; c < channels; ++c)
            planes[c] = array_.data + (size_t(c) * array_.height + y) * array_.width + window_.x;
        return;
    }
    uint8_t* out[kMaxChannels];
    for (int c = 0; c < channels; ++c) planes[c] = out[c] = row_.data() + size_t(c) * window_.width;
    simd_.deinterleave(array_.data + (size_t(y) * array_.width + window_.x) * channels, channels, window_.width, out);
}

Rect stored_window(const Rect& window, int width, int height, Orientation orientation) {
    Rect stored = orientation.swap ? Rect{window.y, window.x, window.height, window.width} : window;
    if (orientation.mirror_x) stored.x = width - stored.x - stored.width;
    if (orientation.mirror_y) stored.y = height - stored.y - stored.height;
    return stored;
}

void HeldRows::hold(RowSource& source, int width, int height, Orientation orientation, const Rect& window) {
    window_ = window, channels = source.channels;
    const size_t plane = size_t(window.width) * window.height;
    uint8_t* pixels = pixels_.reserve(plane * channels);
    const Rect stored = stored_window(window, width, height, orientation);
    const ptrdiff_t across = orientation.swap ? window.width : 1, down = orientation.swap ? 1 : window.width;
    for (int y = 0; y < stored.height; ++y) {
        const uint8_t* in[kMaxChannels];
        source.read(stored.y + y, in);
        for (int c = 0; c < channels; ++c) {
            uint8_t* out = pixels + c * plane + down * (orientation.mirror_y ? stored.height - 1 - y : y);
            for (int x = 0; x < stored.width; ++x)
                out[across * (orientation.mirror_x ? stored.width - 1 - x : x)] = in[c][x];
        }
    }
}

void HeldRows::read(int y, const uint8_t** planes) {
    for (int c = 0; c < channels; ++c)
        planes[c] = pixels_.data() + (size_t(c) * window_.height + (y - window_.y)) * window_.width;
}

void ImageWriter::write(RowSource& rows, const Format& format, uint8_t* out) {
    const int width = format.width, channels = format.channels;
    const bool interleaved = format.interleaved && channels > 1;
    if (format.dtype != kUint8 && std::memcmp(&format, &format_, sizeof format) != 0) {
        const size_t count = size_t(width) * channels;
        float *scale = scale_.reserve(count), *bias = bias_.reserve(count);
        for (size_t i = 0; i < count + kSlack / sizeof(float); ++i) {
            const size_t c = (interleaved ? i : i / width) % channels;
            scale[i] = format.scale[c], bias[i] = format.bias[c];
        }
        std::memcpy(&format_, &format, sizeof format);
    }
    uint8_t* mixed = row_.reserve(size_t(width) * channels);
    const size_t row_bytes = size_t(width) * element_size(format.dtype);
    for (int y = 0; y < format.height; ++y) {
        const uint8_t* planes[kMaxChannels];
        rows.read(y, planes);
        std::fill(planes + rows.channels, planes + kMaxChannels, planes[0]);
        if (format.bgr) std::swap(planes[0], planes[2]);
        if (interleaved) {
            simd_.interleave(planes, channels, width, mixed);
            simd_.store(mixed, scale_.data(), bias_.data(), width * channels, format.dtype,
                        out + y * row_bytes * channels);
            continue;
        }
        for (int c = 0; c < channels; ++c) {
            const size_t first = format.dtype == kUint8 ? 0 : size_t(c) * width;
            simd_.store(planes[c], scale_.data() + first, bias_.data() + first, width, format.dtype,
                        out + (size_t(c) * format.height + y) * row_bytes);
        }
    }
    simd_.finish_stores();
}

void erase(const Erasure& erasure, const Format& format, uint8_t* image) {
    const Rect& box = erasure.box;
    for (int c = 0; c < format.channels; ++c)
        for (int y = box.y; y < box.y + box.height; ++y)
            for (int at = y * format.width + box.x, end = at + box.width; at < end; ++at)
                store_value(format.dtype, image, value_index(format, at, c), erased_value(erasure, at, c));
}

void mix_share(const SimdOps& simd, const Mix& mix, const Format& format, uint8_t* images, int rows, int begin, int end,
               Scratch<uint8_t>& scratch) {
    const Rect& box = mix.box;
    const int64_t lines = int64_t(box.height) * (format.interleaved ? 1 : format.channels);
    const int first = int(lines * begin / rows), last = int(lines * end / rows);
    const size_t count = size_t(box.width) * (format.interleaved ? format.channels : 1),
                 size = element_size(format.dtype);
    uint8_t* before = scratch.reserve((last - first) * count * size);
    for (int row = -1; row < rows; ++row) {
        uint8_t* image = images + (row < 0 ? rows - 1 : row) * image_bytes(format);
        for (int line = first; line < last; ++line) {
            uint8_t* values =
                image +
                value_index(format, (box.y + line % box.height) * format.width + box.x, line / box.height) * size;
            uint8_t* kept = before + (line - first) * count * size;
            if (row < 0)
                std::memcpy(kept, values, count * size);
            else
                simd.mix_values(format.dtype, mix.own, values, kept, count);
        }
    }
}

}  // namespace recio
