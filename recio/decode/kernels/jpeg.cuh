// The parts of baseline JPEG that the CPU and the GPU decoder have in common.
#pragma once

#include "common.cuh"

namespace recio {

// Chroma has one block per MCU; luma has `h` by `v`.
struct Frame {
    int width, height;
    int components;  // 1 or 3
    int h, v;        // 1 or 2
    int mcus_x, mcus_y;
    int restart_interval;              // in MCUs; 0 for none
    int segment_mcus;                  // MCUs from one seek point to the next
    int segments_x;                    // seek points in a row of MCUs
    uint8_t dc_table[3], ac_table[3];  // indices into HuffmanSet::tables
};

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

// The code at the top of the 16 `bits`, as length << 8 | symbol; 0 if there is none.
// `shortest` is a length that the code is known to reach.
RECIO_SHARED int find_code(const HuffmanTable& table, uint32_t bits, int shortest) {
    for (int length = shortest; length <= 16; ++length)
        if (bits < table.limit[length])
            return length << 8 | table.values[(int(bits >> (16 - length)) + table.offset[length]) & 255];
    return 0;
}

// The signed value of `size` magnitude bits.
RECIO_SHARED int extend(int bits, int size) { return 2 * bits < (1 << size) && size ? bits + 1 - (1 << size) : bits; }

// A seek point: the decoder's state at the start of an MCU, after any restart marker. The low 28 bits
// count bits from the start of the scan as stored; three signed 12-bit DC predictors follow.
using SeekPoint = uint64_t;
constexpr uint32_t kMaxScanBytes = (1u << 25) - 1;
constexpr int kMaxPredictor = 2047;

RECIO_SHARED SeekPoint make_point(uint32_t position, const int dc[3]) {
    return position | uint64_t(dc[0] & 0xFFF) << 28 | uint64_t(dc[1] & 0xFFF) << 40 | uint64_t(dc[2] & 0xFFF) << 52;
}
RECIO_SHARED uint32_t point_position(SeekPoint point) { return uint32_t(point) & 0xFFFFFFF; }
RECIO_SHARED int point_predictor(SeekPoint point, int component) {
    return int(int64_t(point << (24 - 12 * component)) >> 52);
}

// Where the k-th coefficient of the stream sits in a block, as row * 8 + column.
RECIO_SHARED constexpr int natural_order(int k) {
    const int mirrored = k > 35 ? 63 - k : k;  // the second half mirrors the first
    int diagonal = 0;
    while ((diagonal + 1) * (diagonal + 2) / 2 <= mirrored) ++diagonal;
    const int along = mirrored - diagonal * (diagonal + 1) / 2;
    const int row = diagonal & 1 ? along : diagonal - along;
    const int place = row * 8 + diagonal - row;
    return k > 35 ? 63 - place : place;
}

// The two chroma samples that smooth upsampling blends 3:1 for pixel `at` of an axis `length` pixels long.
// `factor` is the axis's subsampling. Edges repeat the last real sample.
struct ChromaPair {
    int near, far;
};

RECIO_SHARED bool smooth_chroma(const Frame& frame) { return frame.h == 1 || frame.width > 4; }

RECIO_SHARED ChromaPair chroma_pair(const Frame& frame, int at, int length, int factor) {
    if (factor == 1) return {at, at};
    const int near = at >> 1;
    return {near, smooth_chroma(frame) ? clamp(near + (at & 1 ? 1 : -1), 0, (length - 1) >> 1) : near};
}

// What is added to 16 times an upsampled chroma value before it is shifted down: libjpeg's ordered dither.
RECIO_SHARED int chroma_bias(const Frame& frame, int x, int y) {
    if (frame.h == 2 && frame.v == 2) return x & 1 ? 7 : 8;
    return (frame.h == 2 ? x : y) & 1 ? 8 : 4;
}

// The MCUs that the pixels of `window` depend on, starting at a seek point.
RECIO_SHARED Rect mcus_under(const Frame& frame, const Rect& window) {
    const int margin_x = frame.h - 1, margin_y = frame.v - 1;  // upsampling looks one sample further
    const int left = greater(window.x - margin_x, 0) / (8 * frame.h) / frame.segment_mcus * frame.segment_mcus;
    const int top = greater(window.y - margin_y, 0) / (8 * frame.v);
    const int right = lesser(ceil_div(window.x + window.width + margin_x, 8 * frame.h), frame.mcus_x);
    const int bottom = lesser(ceil_div(window.y + window.height + margin_y, 8 * frame.v), frame.mcus_y);
    return {left, top, right - left, bottom - top};
}

// Pillow's RGB to L.
RECIO_SHARED int gray_of(int r, int g, int b) { return (r * 19595 + g * 38470 + b * 7471 + 32768) >> 16; }

// What a sample is decoded to. kLuma takes a JPEG's Y plane as it is.
enum Color : int { kRgb, kGray, kLuma, kRgba };

// An EXIF orientation. Displayed (x, y) is swapped first, if at all, then mirrored within the stored image.
struct Orientation {
    bool swap, mirror_x, mirror_y;
};

RECIO_SHARED Orientation orientation_of(int tag) {
    return {tag >= 5, tag == 2 || tag == 3 || tag == 7 || tag == 8, tag == 3 || tag == 4 || tag == 6 || tag == 7};
}

}  // namespace recio
