// Pillow as the oracle, in a child process that the command in $RECIO_ORACLE starts: tools/fuzz/oracle.py.
#pragma once

#include <vector>

#include "storage/bytes.hpp"

namespace recio {

// Returns the image as HWC RGB, or nothing if Pillow stumbles over its metadata, which the window decoder does not
// read. It aborts if Pillow cannot decode the pixels.
std::vector<uint8_t> pillow_pixels(Bytes image);

}  // namespace recio
