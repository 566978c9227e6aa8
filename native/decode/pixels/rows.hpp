// Images as rows that are computed when asked for. A sample is a chain of these, from the decoder through
// each stage to the batch, so that a row is still in the first-level cache when the next step reads it.
#pragma once

#include "decode/simd/ops.hpp"

namespace recio {

// A window of an image, in planes.
class RowSource {
public:
    // Points `planes` at the window's part of row `y` of the whole image. They stay valid until the next
    // call, and kSlack bytes after each can be read.
    virtual void read(int y, const uint8_t** planes) = 0;

    int channels = 0;  // 1 for a grey image, whatever the batch has

protected:
    ~RowSource() = default;
};

// Somebody else's array: HWC, or CHW followed by kSlack bytes.
struct PixelArray {
    const uint8_t* data;
    int width, height, channels;
    bool planar = false;
};

class ArrayRows final : public RowSource {
public:
    explicit ArrayRows(const SimdOps& simd) : simd_(simd) {}
    void open(const PixelArray& array, const Rect& window);
    void read(int y, const uint8_t** planes) override;

private:
    const SimdOps& simd_;
    PixelArray array_{};
    Rect window_{};
    Scratch<uint8_t> row_;
};

// A window that is kept in memory.
class HeldRows final : public RowSource {
public:
    // Copies `window` of the image that results from turning `source`, which is `width` by `height` and
    // serves `stored_window(...)`.
    void hold(RowSource& source, int width, int height, Orientation orientation, const Rect& window);
    void read(int y, const uint8_t** planes) override;

private:
    Rect window_{};
    Scratch<uint8_t> pixels_;
};

// The part of a stored image, `width` by `height`, that shows as `window`.
Rect stored_window(const Rect& window, int width, int height, Orientation orientation);

// Writes whole images in one Format.
class ImageWriter {
public:
    explicit ImageWriter(const SimdOps& simd) : simd_(simd) {}
    void write(RowSource& rows, const Format& format, uint8_t* out);

private:
    const SimdOps& simd_;
    Format format_{};  // what the factors are for
    Scratch<float> scale_, bias_;
    Scratch<uint8_t> row_;
};

inline size_t image_bytes(const Format& format) { return image_values(format) * element_size(format.dtype); }

void erase(const Erasure& erasure, const Format& format, uint8_t* image);

// Does share `begin` to `end` - 1, out of `rows`, of mixing a batch of that many images. A share is some lines
// of every image, so shares can be done at once.
void mix_share(const SimdOps& simd, const Mix& mix, const Format& format, uint8_t* images, int rows, int begin, int end,
               Scratch<uint8_t>& scratch);

}  // namespace recio
