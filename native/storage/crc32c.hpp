#pragma once

#include <cstddef>
#include <cstdint>

namespace recio {

// CRC-32C (Castagnoli). Pass an earlier result as `crc` to continue it.
uint32_t crc32c(const uint8_t* data, size_t size, uint32_t crc = 0);

}  // namespace recio
