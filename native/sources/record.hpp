// The bytes of one RecordIO record, as docs/formats.md specifies them. Any thread may call these functions.
#pragma once

#include <cstring>
#include <vector>

#include "storage/file_table.hpp"

namespace recio {

constexpr uint32_t kMagic = 0xCED7230A;
constexpr uint32_t kMaxPayload = (1u << 29) - 1;
constexpr size_t kPartHeaderSize = 8;
constexpr size_t kImageHeaderSize = 24;

template <typename T>
T read_unaligned(const uint8_t* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// A record is one whole part, or is split into a first part, middle parts and a last part.
struct PartHeader {
    enum Kind { whole, first, middle, last };

    explicit PartHeader(const uint8_t* bytes)
        : magic(read_unaligned<uint32_t>(bytes)),
          kind(read_unaligned<uint32_t>(bytes + 4) >> 29),
          length(read_unaligned<uint32_t>(bytes + 4) & kMaxPayload) {}

    bool is_valid(bool starts_record) const {
        return magic == kMagic && kind <= last && (kind <= first) == starts_record;
    }
    bool ends_record() const { return kind == whole || kind == last; }
    uint32_t padded_length() const { return (length + 3) & ~uint32_t(3); }

    uint32_t magic;
    uint32_t kind;
    uint32_t length;
};

// Reads the record that starts at `offset` and lies within `size` bytes, and joins its parts. `payload` points into
// `buffer`, which only grows and starts with the first part's header.
Fault read_record(const OpenFile& file, int64_t offset, uint32_t size, std::vector<uint8_t>& buffer, Bytes& payload);

// An image record's payload, taken apart.
struct ImageRecord {
    const uint8_t* labels = nullptr;  // These are unaligned float32 values.
    uint32_t label_count = 0;         // A scalar label counts as 1.
    uint64_t id = 0;
    Bytes image;
};

// Returns where the image starts in a payload, of which the first kImageHeaderSize bytes are given.
inline uint64_t image_start(const uint8_t* payload) {
    return kImageHeaderSize + uint64_t(read_unaligned<uint32_t>(payload)) * 4;
}

Fault split_payload(Bytes payload, ImageRecord& record);

}  // namespace recio
