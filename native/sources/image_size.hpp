#pragma once

#include "storage/bytes.hpp"

namespace recio {

struct ImageSize {
    uint32_t height = 0;
    uint32_t width = 0;
};

// Returns the stored size of a JPEG or a PNG from the start of its bytes. The size is zero for any other format,
// and if the header does not end within `start`.
ImageSize image_size_of(Bytes start);

}  // namespace recio
