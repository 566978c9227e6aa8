// Turning sample indices into locations across many files, without copying their tables together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "storage/location.hpp"

namespace recio {

// One file's columns. The caller keeps them alive.
struct Columns {
    const int64_t* offsets;
    const uint32_t* sizes;
    const int64_t* entry_starts;  // both null without a .seek file
    const int64_t* entry_ends;
    int32_t fd, seek_fd;
    int64_t mapped_size;  // of the .seek file, when the columns are mapped from it; else 0
};

class Locator {
public:
    void add(const Columns& columns, int64_t count);

    // Throws std::out_of_range for a bad index. Returns -1, or the number of a file whose mapped
    // .seek has changed its size: it holds other tables, and touching lost pages would kill the process.
    int64_t locate(const int64_t* indices, size_t count, Location* out) const;

private:
    std::vector<Columns> files_;
    std::vector<int64_t> starts_{0};  // each file's first index, then the total
};

}  // namespace recio
