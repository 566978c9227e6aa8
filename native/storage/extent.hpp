#pragma once

#include <cstdint>

namespace recio {

// How to get from an extent's stored bytes to its content.
enum class Packing : uint32_t {
    plain,           // The content follows the lead.
    record,          // A RecordIO record starts here, and may end before the extent does.
    whole_file,      // The content is the file, whatever size it has when it is read.
    version1_entry,  // A seek entry whose offsets and checksums are those of a RecordIO payload, not of the image.
    int64_values,
    float64_values,
};

// As an extent's file, this means that its offset is an address in this process.
constexpr int32_t kInMemory = -1;

// A range of bytes. `EXTENT` in recio/storage/_extents.py is the same layout.
struct Extent {
    int64_t offset = 0;
    uint32_t size = 0;         // This includes the lead. An extent of size 0 is absent.
    int32_t file = kInMemory;  // This is a number in a FileTable.
    // The first `lead` bytes, such as a tar member's headers, must have this CRC-32C. That ties a table to its data.
    uint32_t lead = 0;
    uint32_t checksum = 0;
    Packing packing = Packing::plain;
    uint32_t unused = 0;
};

}  // namespace recio
