#pragma once

#include "storage/record.hpp"
#include "kernels/jpeg.cuh"

namespace recio {

constexpr int64_t kMaxPixels = 178956970;  // where Pillow stops too
constexpr int kMaxJpegSide = 65500;        // where libjpeg does

struct JpegHeader {
    Frame frame;
    uint16_t quant[3][64];  // by component, in natural order
    HuffmanSet huffman;     // zero past its last value, so that sets compare by their bytes
    int orientation;        // EXIF's 1 to 8
    size_t scan_offset;     // where the entropy-coded data starts
};

// Parses `image` up to its scan. False unless it is a well-formed JPEG of a kind that the window decoder
// takes; whatever is unusual or doubtful is left to the general decoder.
bool parse_header(Bytes image, JpegHeader& header);

bool same_tables(const HuffmanSet& a, const HuffmanSet& b);
// Whether their MCUs have the same blocks, which use the same tables.
bool same_layout(const Frame& a, const Frame& b);

// The bytes of `set` that are in use.
inline size_t used_size(const HuffmanSet& set) {
    return offsetof(HuffmanSet, tables) + set.count * sizeof(HuffmanTable);
}

}  // namespace recio
