#include "sources/image_size.hpp"

#include <cstring>

namespace recio {
namespace {

uint32_t big_endian(const uint8_t* bytes, int count) {
    uint32_t value = 0;
    for (int place = 0; place < count; ++place) value = value << 8 | bytes[place];
    return value;
}

// Three of the markers from C0 to CF define tables or are reserved. The others start a frame.
bool starts_frame(uint8_t marker) {
    return (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

ImageSize jpeg_size(Bytes start) {
    constexpr size_t kBytesUpToWidth = 9;  // These are the marker, the length, the precision and the two sides.
    for (size_t at = 2; at + kBytesUpToWidth <= start.size;) {
        const uint8_t* segment = start.data + at;
        const bool has_length = segment[0] == 0xFF && segment[1] >= 0xC0 && segment[1] != 0xFF &&
                                !(segment[1] >= 0xD0 && segment[1] <= 0xDA);
        if (!has_length) break;
        if (starts_frame(segment[1])) return {big_endian(segment + 5, 2), big_endian(segment + 7, 2)};
        at += 2 + big_endian(segment + 2, 2);
    }
    return {};
}

}  // namespace

ImageSize image_size_of(Bytes start) {
    constexpr char kPngStart[] = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    constexpr size_t kPngStartSize = sizeof kPngStart - 1;
    if (start.size >= kPngStartSize + 8 && std::memcmp(start.data, kPngStart, kPngStartSize) == 0)
        return {big_endian(start.data + kPngStartSize + 4, 4), big_endian(start.data + kPngStartSize, 4)};
    if (start.size >= 2 && start.data[0] == 0xFF && start.data[1] == 0xD8) return jpeg_size(start);
    return {};
}

}  // namespace recio
