// All that the core asks of the operating system. system_posix.cpp and system_windows.cpp each implement it.
//
// A descriptor is the C runtime's on every system. Any thread may call anything here at any time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace recio {

int process_id();

// As pread: the count, which may be short and is 0 at the end of the file, or -1 with errno set.
int64_t read_once(int32_t fd, int64_t offset, uint8_t* out, size_t size);

// `path` is as Python's os.fsencode gives it. Returns a descriptor for reads by position, or -1 with errno set.
int32_t open_to_read(const std::string& path);
void close_file(int32_t fd);

struct FileStatus {
    int64_t size = -1;  // This stays -1 if the status cannot be had, or is not that of a regular file.
    int64_t modified_ns = 0;
};

FileStatus status_of(int32_t fd);

// A file's first `size` bytes, read-only, in pages that all processes share. It outlives the descriptor.
class Mapping {
public:
    Mapping(int32_t fd, size_t size);  // throws std::system_error
    Mapping(const Mapping&) = delete;
    ~Mapping();

    const uint8_t* data() const { return static_cast<const uint8_t*>(address_); }
    size_t size() const { return size_; }
    // A page that is not in memory is then read alone, without those around it.
    void expect_random_reads() const;

private:
    void* address_;
    size_t size_;
};

// Pages that go back to the system as soon as they are freed. Taking them throws std::bad_alloc if there are none.
void* take_pages(size_t size);
void free_pages(void* pages, size_t size);

// As memcpy, but returns false if a page of `in` has been cut off its file, or cannot be read. That would otherwise
// end the process with SIGBUS. Call `guard_mappings` first. Any other SIGBUS goes to the handler that it found.
bool copy_from_mapping(void* out, const void* in, size_t size);
void guard_mappings();

// Tells the system which ranges will be read soon. One thread uses it, and calls `finish` last.
class ReadAdvice {
public:
    // Linux ignores whatever advice exceeds the device's read-ahead size, of which this is the default.
    static constexpr int64_t kMostBytes = 128 << 10;

    ReadAdvice();
    ~ReadAdvice();

    // The descriptor may be closed as soon as this returns.
    void give(int32_t fd, int64_t offset, int64_t size);
    // Returns whether the disk had to be asked for anything.
    bool finish();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace recio
