// Reading one RecordIO record by position. Safe from any thread and after a fork.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "storage/location.hpp"

namespace recio {

constexpr uint32_t kMagic = 0xCED7230A;
constexpr size_t kPartHeaderSize = 8;
constexpr size_t kImageHeaderSize = 24;

struct Bytes {
    const uint8_t* data = nullptr;
    size_t size = 0;
};

// What went wrong, in words that Python puts after the file and the record.
struct Fault {
    enum Kind { none, storage, record, decode, label, transform, boxes, python };
    Kind kind = none;
    std::string cause;
    explicit operator bool() const { return kind != none; }
};

// Reads until `size` bytes or the end of the file. Returns the count, or -1 with errno set.
int64_t read_at(int32_t fd, int64_t offset, uint8_t* out, size_t size);

// Reads the record at `where` and joins its parts. `payload` points into `buffer`, which only grows.
Fault read_record(const Location& where, std::vector<uint8_t>& buffer, Bytes& payload);

// An image record's payload, taken apart.
struct ImageRecord {
    const uint8_t* labels;  // `label_count` float32 values, unaligned
    uint32_t label_count;   // 1 for a scalar
    uint64_t id;
    Bytes image;
};

Fault split_payload(Bytes payload, ImageRecord& record);

}  // namespace recio
