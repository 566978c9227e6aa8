// Finding seek points by walking a scan, and the entries that store them in a .seek file.
#pragma once

#include <memory>
#include <vector>

#include "decode/jpeg/scouts.hpp"

namespace recio {

// Each worker has its own, since it is not thread-safe.
class Walker {
public:
    explicit Walker(const SimdOps& simd) : simd_(simd), scouts_(simd) {}

    // Walks the first `rows` rows of MCUs. Returns their seek points, and one more for where they end. They stay
    // valid until the next call. Returns null if those rows are malformed, or if no end-of-image closes the scan.
    const SeekPoint* walk(const JpegHeader& header, Bytes scan, int rows);

private:
    void load_tables(const HuffmanSet& set);
    // Sends the scouts over about `bits` from `position`, and returns where their trails end.
    uint32_t explore(const Frame& frame, uint32_t position, uint32_t bits);
    // Does what SimdOps::walk does, but along a scout's trail if there is one.
    bool advance(const Frame& frame, uint32_t end, int count, uint32_t& position, int* dc);

    const SimdOps& simd_;
    std::unique_ptr<WalkTables> tables_;
    Scouts scouts_;
    bool scouts_have_tables_ = false;
    Scratch<uint8_t> stream_;
    Scratch<SeekPoint> points_;
};

inline size_t point_count(const Frame& frame) { return size_t(frame.segments_x) * frame.mcus_y + 1; }

inline Bytes scan_of(Bytes image, const JpegHeader& header) {
    return {image.data + header.scan_offset, image.size - header.scan_offset};
}

}  // namespace recio
