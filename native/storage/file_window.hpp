// Reads the headers that lie scattered through a container, with as few reads as their spacing allows.
//
// Damage throws `Damage`, and a failed read throws std::system_error. Nothing here touches Python.
#pragma once

#include <functional>
#include <stdexcept>
#include <vector>

#include "storage/file_table.hpp"

namespace recio {

struct Damage : std::invalid_argument {
    using std::invalid_argument::invalid_argument;
};

// Reads a remote file as OpenFile::read reads a local one, but throws if it fails.
using Fetch = std::function<int64_t(int64_t offset, uint8_t* out, size_t size)>;

// One thread uses a window at a time.
class FileWindow {
public:
    FileWindow(int32_t descriptor, int64_t file_size) : file_(descriptor), file_size_(file_size) {}
    // A request costs as much as a megabyte, so this window reads far more at a time, and at least `expected` bytes.
    FileWindow(Fetch fetch, int64_t file_size, size_t expected = 0)
        : file_size_(file_size), fetch_(std::move(fetch)), expected_(expected) {}

    // The result is valid until the next call.
    const uint8_t* bytes_at(int64_t offset, size_t size);
    int64_t file_size() const { return file_size_; }
    // Returns null if the file is remote.
    const OpenFile* local_file() const { return fetch_ ? nullptr : &file_; }

private:
    OpenFile file_;
    int64_t file_size_;
    Fetch fetch_;
    size_t expected_ = 0;
    std::vector<uint8_t> bytes_;
    int64_t start_ = 0;
    int64_t end_ = 0;
    size_t read_ahead_ = 0;
};

}  // namespace recio
