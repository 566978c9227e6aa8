// All that the core asks of the operating system. system_posix.cpp and system_windows.cpp each implement it.
//
// A descriptor is the C runtime's on every system. Any thread may call anything here at any time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace recio {

int process_id();

// As pread: the count, which may be short and is 0 at the end of the file, or -1 with errno set.
int64_t read_once(int32_t fd, int64_t offset, uint8_t* out, size_t size);

// -1 if it cannot be had.
int64_t size_of_file(int32_t fd);

// A file's first `size` bytes, read-only, in pages that all processes share. It outlives the descriptor.
class Mapping {
public:
    Mapping(int32_t fd, size_t size);  // throws std::system_error
    Mapping(const Mapping&) = delete;
    ~Mapping();

    const uint8_t* data() const { return static_cast<const uint8_t*>(address_); }
    size_t size() const { return size_; }

private:
    void* address_;
    size_t size_;
};

struct FileRanges {
    const int32_t* fds;
    const int64_t *offsets, *sizes;
    size_t count;

    // Calls `visit(fd, offset, size)` with pieces of each range, until `*stop` is set.
    template <typename Visit>
    void in_pieces(const volatile uint8_t* stop, Visit visit) const {
        for (size_t i = 0; i < count; ++i) {
            const int64_t end = offsets[i] + sizes[i];
            for (int64_t at = offsets[i] & ~int64_t(4095); at < end && !*stop; at += kPiece)
                visit(fds[i], at, end - at < kPiece ? end - at : kPiece);
        }
    }

    // Linux ignores whatever advice exceeds the device's read-ahead size, of which this is the default.
    static constexpr int64_t kPiece = 128 << 10;
};

// Starts bringing the ranges into the page cache, and returns early once `*stop` is set. It may block while the
// disk's queue is full. Returns whether the disk had to be asked for anything. Failures are left for whoever
// reads the ranges to find.
bool read_soon(const FileRanges& ranges, const volatile uint8_t* stop);

}  // namespace recio
