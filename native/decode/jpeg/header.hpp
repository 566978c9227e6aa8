// Parses a JPEG's markers up to its scan, and decides whether the window decoder takes the image.
#pragma once

#include "storage/bytes.hpp"
#include "kernels/jpeg.cuh"

namespace recio {

constexpr int64_t kMaxPixels = 178956970;  // Pillow's limit
constexpr int kMaxJpegSide = 65500;        // libjpeg's limit

// The byte that follows 0xFF in a marker.
enum Marker : int {
    kBaselineFrame = 0xC0,
    kExtendedFrame = 0xC1,
    kHuffmanTables = 0xC4,
    kFirstRestart = 0xD0,  // Eight restart markers take turns.
    kEndOfImage = 0xD9,
    kStartOfScan = 0xDA,
    kQuantTables = 0xDB,
    kRestartInterval = 0xDD,
    kApp0 = 0xE0,   // JFIF
    kApp1 = 0xE1,   // EXIF or XMP
    kApp14 = 0xEE,  // Adobe
    kApp15 = 0xEF,
    kComment = 0xFE,
    kFillByte = 0xFF,
};

struct JpegHeader {
    Frame frame;
    uint16_t quant[3][64];  // by component, in natural order
    HuffmanSet huffman;     // Each table is zero past its last value, so that sets compare by their bytes.
    int orientation;        // EXIF's 1 to 8
    size_t scan_offset;     // where the entropy-coded data starts
};

// Returns the orientation in the first directory of EXIF data: 0 if there is no such tag, and 1 for a value that is
// not from 1 to 8. No other tag is read. The general decoder calls this too, so that all decoders agree.
int exif_orientation(Bytes tiff);

// Parses `image` up to its scan. Returns false unless it is a well-formed JPEG of a kind that the window decoder
// takes. Whatever is unusual or doubtful is left to the general decoder.
bool parse_header(Bytes image, JpegHeader& header);

bool same_tables(const HuffmanSet& a, const HuffmanSet& b);
// Whether the frames' MCUs have the same blocks, which use the same tables.
bool same_layout(const Frame& a, const Frame& b);

// Returns how many bytes of `set` are in use.
inline size_t used_size(const HuffmanSet& set) {
    return offsetof(HuffmanSet, tables) + set.count * sizeof(HuffmanTable);
}

}  // namespace recio
