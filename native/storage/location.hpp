#pragma once

#include <cstdint>

namespace recio {

// Where one sample's record and its seek entry are. recio.records fills arrays of these.
// A file descriptor of kInMemory means that the matching offset is an address in this process.
struct Location {
    int64_t offset;       // of the record's first part
    int64_t seek_offset;  // of its entry in the .seek file
    uint32_t size;        // bytes from `offset` that hold the record: up to the next one, or the file's end
    uint32_t seek_size;   // 0 without an entry
    int32_t fd;
    int32_t seek_fd;
};

constexpr int32_t kInMemory = -1;

}  // namespace recio
