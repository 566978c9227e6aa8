// Decodes one whole JPEG at a time, outside any batch.
#pragma once

#include <deque>
#include <memory>

#include "decode/jpeg/walker.hpp"
#include "decode/jpeg/window.hpp"
#include "decode/pixels/resample.hpp"
#include "decode/plan/plan.hpp"

namespace recio {

// HWC bytes.
struct OwnedPixels {
    std::unique_ptr<uint8_t[]> data;
    int width = 0, height = 0, channels = 0;
};

// Not thread-safe; one per thread.
class SingleDecoder {
public:
    struct Options {
        Color color;  // not kRgba
        bool bgr, exif;
        int shorter_side;  // to resize to, as OpenCV's INTER_LINEAR does; 0 for the image's own
    };

    explicit SingleDecoder(const SimdOps& simd) : simd_(simd), walker_(simd), decoder_(simd) {}

    // Without data if the window decoder does not take the image, or the result would be past JPEG's limits.
    OwnedPixels decode(Bytes image, const Options& options);

private:
    bool plan(int width, int height, int shorter_side);
    OwnedPixels collect(RowSource& rows, int channels, bool bgr) const;

    const SimdOps& simd_;
    JpegHeader header_;
    Walker walker_;
    WindowDecoder decoder_;
    Plan plan_;
    HeldRows turned_;
    std::deque<ResampleRows> stages_;
};

}  // namespace recio
