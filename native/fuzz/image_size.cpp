// Fuzzes the reading of an image's size from its start. The input is an image file.
//
// Nothing may go out of bounds. Any start of the file gives the whole file's size or none, and the size is the one
// that the JPEG header parser finds.
#include "sources/image_size.hpp"

#include "decode/jpeg/header.hpp"
#include "fuzz/fuzz.hpp"

namespace recio {
namespace {

// Each start up to this size is tried, which covers a PNG's header and a JPEG's first segments.
constexpr size_t kShortStart = 32;
constexpr int kLongerStarts = 16;

bool is_same(ImageSize first, ImageSize second) { return first.height == second.height && first.width == second.width; }

void check_start(Bytes image, size_t size, ImageSize whole) {
    const Buffer start(image.data, image.data + size);  // The sanitizer sees the end only of a copy.
    const ImageSize found = image_size_of(bytes_of(start));
    REQUIRE(is_same(found, {}) || is_same(found, whole));
}

bool may_have_fill_bytes(Bytes header) {
    const uint8_t* end = header.data + header.size;
    return std::search_n(header.data, end, 2, kFillByte) != end;
}

void fuzz(Bytes image) {
    const ImageSize whole = image_size_of(image);
    Dice dice(image);
    for (size_t size = 0; size <= std::min(kShortStart, image.size); ++size) check_start(image, size, whole);
    for (int count = 0; count < kLongerStarts; ++count) check_start(image, dice.below(image.size + 1), whole);

    JpegHeader header;
    if (!parse_header(image, header)) return;
    const Bytes up_to_scan{image.data, header.scan_offset};
    const ImageSize found = image_size_of(up_to_scan);
    // A JPEG with fill bytes between its segments is left to the general decoder.
    if (is_same(found, {}) && may_have_fill_bytes(up_to_scan)) return;
    REQUIRE(is_same(found, {uint32_t(header.frame.height), uint32_t(header.frame.width)}));
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz({data, size});
    return 0;
}
