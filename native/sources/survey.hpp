// Walking the headers of a .rec file without reading its images.
//
// Damage throws `Damage`; a failed read throws std::system_error. Nothing here touches Python.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

#include "storage/record.hpp"

namespace recio {

struct Damage : std::invalid_argument {
    using std::invalid_argument::invalid_argument;
};

// One row per record.
struct Survey {
    std::vector<int64_t> offsets;
    std::vector<uint32_t> sizes;         // bytes in the file, with framing; 0 for a damaged record
    std::vector<uint32_t> label_counts;  // 1 for a scalar; 0 without a whole image header
    std::vector<uint32_t> image_sizes;
    std::vector<float> labels;  // of all rows, end to end
};

// Reads a remote file as `read_at` reads a local one, but throws if it fails.
using Fetch = std::function<int64_t(int64_t offset, uint8_t* out, size_t size)>;

// Used by one thread at a time.
class Surveyor {
public:
    Surveyor(int32_t fd, int64_t file_size) : fd_(fd), file_size_(file_size) {}
    // A request costs as much as a megabyte, so this reads far more at a time: first `expected` bytes.
    Surveyor(Fetch fetch, int64_t file_size, size_t expected)
        : fd_(kInMemory), file_size_(file_size), fetch_(std::move(fetch)), expected_(expected) {}

    // Up to `limit` consecutive records. Stops before a damaged one, and throws if that is the first.
    Survey scan(int64_t offset, size_t limit);

    // The records at the given offsets, damaged or not.
    Survey peek(const int64_t* offsets, size_t count);

    // The joined payload at `offset`, valid until the next call. `size` gets the record's bytes in the file.
    Bytes read(int64_t offset, uint32_t& size);

private:
    struct Extent {
        uint32_t size, payload_size;
        bool split;
    };

    const uint8_t* bytes_at(int64_t offset, size_t size);
    Extent measure(int64_t offset);
    Bytes join(int64_t offset, uint32_t size);
    void add_row(int64_t offset, Survey& survey);

    int32_t fd_;
    int64_t file_size_;
    Fetch fetch_;
    size_t expected_ = 0;
    std::vector<uint8_t> window_, record_;
    int64_t window_start_ = 0, window_end_ = 0;
    size_t read_ahead_ = 0;
};

}  // namespace recio
