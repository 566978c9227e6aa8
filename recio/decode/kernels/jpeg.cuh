// The parts of baseline JPEG that the CPU and the GPU decoder have in common.
#pragma once

#include "common.cuh"

namespace recio {

// An image's size and the shape of its MCUs. An MCU has `sampling_x` by `sampling_y` blocks of luma and then,
// in a colour image, one block of Cb and one of Cr.
struct Frame {
    int width, height;
    int components;              // 1 or 3
    int sampling_x, sampling_y;  // 1 or 2
    int mcus_x, mcus_y;
    int restart_interval;              // in MCUs; 0 for none
    int segment_mcus;                  // MCUs from one seek point to the next
    int segments_x;                    // seek points in a row of MCUs
    uint8_t dc_table[3], ac_table[3];  // by component, its index into HuffmanSet::tables
};

RECIO_SHARED int luma_blocks_per_mcu(const Frame& frame) { return frame.sampling_x * frame.sampling_y; }
RECIO_SHARED int blocks_per_mcu(const Frame& frame) { return luma_blocks_per_mcu(frame) + frame.components - 1; }

// Returns the component that an MCU's block belongs to: 0 for luma, 1 for Cb and 2 for Cr.
RECIO_SHARED int component_of_block(int block, int luma_blocks) { return greater(block - luma_blocks + 1, 0); }

// A Huffman table in canonical form.
struct HuffmanTable {
    uint32_t limit[17];  // 16 bits of stream below limit[n] start with a code of at most n bits
    int32_t offset[17];  // a code of n bits stands for values[code + offset[n]]
    uint8_t values[256];
};

constexpr int kMaxTables = 6;

struct HuffmanSet {
    int count;
    int dc_count;  // the DC tables come first
    HuffmanTable tables[kMaxTables];
};

// Returns the code at the top of the 16 `bits`, packed as length << 8 | symbol, or 0 if there is none.
// `shortest` is a length that the code is known to reach.
RECIO_SHARED int find_code(const HuffmanTable& table, uint32_t bits, int shortest) {
    for (int length = shortest; length <= 16; ++length)
        if (bits < table.limit[length])
            return length << 8 | table.values[(int(bits >> (16 - length)) + table.offset[length]) & 255];
    return 0;
}

RECIO_SHARED int code_length(int code) { return code >> 8; }
RECIO_SHARED int code_symbol(int code) { return code & 255; }

// Returns the code at the top of the `width` `bits`, or 0 if there is none that short.
RECIO_SHARED int find_short_code(const HuffmanTable& table, uint32_t bits, int width) {
    const int code = find_code(table, uint16_t(bits << (16 - width)), 1);
    return code_length(code) <= width ? code : 0;
}

// Returns the signed value that `size` magnitude bits stand for. The JPEG standard calls this EXTEND.
RECIO_SHARED int extend(int bits, int size) { return 2 * bits < (1 << size) && size ? bits + 1 - (1 << size) : bits; }

// A seek point is the decoder's state at the start of an MCU, after any restart marker. Its low 28 bits
// count bits from the start of the scan as stored. Three signed 12-bit DC predictors follow.
using SeekPoint = uint64_t;
constexpr uint32_t kMaxScanBytes = (1u << 25) - 1;
constexpr int kMaxPredictor = 2047;

RECIO_SHARED bool exceeds_seek_point(int predictor) { return uint32_t(predictor + kMaxPredictor) > 2 * kMaxPredictor; }

RECIO_SHARED SeekPoint make_point(uint32_t position, const int dc[3]) {
    return position | uint64_t(dc[0] & 0xFFF) << 28 | uint64_t(dc[1] & 0xFFF) << 40 | uint64_t(dc[2] & 0xFFF) << 52;
}
RECIO_SHARED uint32_t point_position(SeekPoint point) { return uint32_t(point) & 0xFFFFFFF; }
RECIO_SHARED int point_predictor(SeekPoint point, int component) {
    return int(int64_t(point << (24 - 12 * component)) >> 52);
}

// Undoes the zigzag: returns where the k-th coefficient of the stream sits in a block, as row * 8 + column.
RECIO_SHARED constexpr int natural_order(int k) {
    const int mirrored = k > 35 ? 63 - k : k;  // The second half mirrors the first.
    int diagonal = 0;
    while ((diagonal + 1) * (diagonal + 2) / 2 <= mirrored) ++diagonal;
    const int along = mirrored - diagonal * (diagonal + 1) / 2;
    const int row = diagonal & 1 ? along : diagonal - along;
    const int place = row * 8 + diagonal - row;
    return k > 35 ? 63 - place : place;
}

// The two chroma samples of one axis that smooth upsampling blends, three parts of `near` to one of `far`.
struct ChromaPair {
    int near, far;
};

// As in libjpeg, a very narrow image repeats its chroma samples instead.
RECIO_SHARED bool smooth_chroma(const Frame& frame) { return frame.sampling_x == 1 || frame.width > 4; }

// Returns the samples for pixel `at` of an axis that is `length` pixels long. Edges repeat the last real sample.
RECIO_SHARED ChromaPair chroma_pair(const Frame& frame, int at, int length, int sampling) {
    if (sampling == 1) return {at, at};
    const int near = at >> 1;
    return {near, smooth_chroma(frame) ? clamp(near + (at & 1 ? 1 : -1), 0, (length - 1) >> 1) : near};
}

// Returns libjpeg's ordered dither, which is added to 16 times an upsampled chroma value before it is shifted down.
RECIO_SHARED int chroma_bias(const Frame& frame, int x, int y) {
    if (frame.sampling_x == 2 && frame.sampling_y == 2) return x & 1 ? 7 : 8;
    return (frame.sampling_x == 2 ? x : y) & 1 ? 8 : 4;
}

// libjpeg's factors from YCbCr to RGB, with 16 bits of fraction.
constexpr int kRedPerCr = 91881;
constexpr int kGreenPerCb = -22554;
constexpr int kGreenPerCr = -46802;
constexpr int kBluePerCb = 116130;

// Returns the MCUs that the pixels of `window` depend on, widened to the left so that they start at a seek point.
RECIO_SHARED Rect mcus_under(const Frame& frame, const Rect& window) {
    // Upsampling looks one sample further.
    const int margin_x = frame.sampling_x - 1;
    const int margin_y = frame.sampling_y - 1;
    const int mcu_width = 8 * frame.sampling_x;
    const int mcu_height = 8 * frame.sampling_y;
    const int left = greater(window.x - margin_x, 0) / mcu_width / frame.segment_mcus * frame.segment_mcus;
    const int top = greater(window.y - margin_y, 0) / mcu_height;
    const int right = lesser(ceil_div(window.x + window.width + margin_x, mcu_width), frame.mcus_x);
    const int bottom = lesser(ceil_div(window.y + window.height + margin_y, mcu_height), frame.mcus_y);
    return {left, top, right - left, bottom - top};
}

// This is Pillow's conversion from RGB to L.
RECIO_SHARED int gray_of(int r, int g, int b) { return (r * 19595 + g * 38470 + b * 7471 + 32768) >> 16; }

// What a sample is decoded to. kLuma takes a JPEG's Y plane as it is.
enum Color : int { kRgb, kGray, kLuma, kRgba };

// An EXIF orientation. To find a displayed (x, y), swap the two if need be, and then mirror within the stored image.
struct Orientation {
    bool swap, mirror_x, mirror_y;
};

RECIO_SHARED Orientation orientation_of(int tag) {
    const bool swap = tag >= 5;
    const bool mirror_x = tag == 2 || tag == 3 || tag == 7 || tag == 8;
    const bool mirror_y = tag == 3 || tag == 4 || tag == 6 || tag == 7;
    return {swap, mirror_x, mirror_y};
}

RECIO_SHARED bool turns_or_mirrors(Orientation orientation) {
    return orientation.swap || orientation.mirror_x || orientation.mirror_y;
}

}  // namespace recio
