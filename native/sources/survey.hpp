// Walks the headers of a .rec file without reading its images. It throws as a FileWindow does.
#pragma once

#include "sources/record.hpp"
#include "storage/file_window.hpp"

namespace recio {

// Each column has a row for each record.
struct Survey {
    std::vector<int64_t> offsets;
    std::vector<uint32_t> sizes;         // These are bytes in the file, with framing, or 0 for a damaged record.
    std::vector<uint32_t> label_counts;  // A scalar counts as 1, and a record without a whole image header has 0.
    std::vector<uint32_t> image_bytes;
    std::vector<uint64_t> ids;
    std::vector<float> labels;  // The labels of all rows lie end to end.
};

class Surveyor {
public:
    explicit Surveyor(FileWindow& window) : window_(window) {}

    // Returns up to `limit` consecutive records. It stops before a damaged one, and throws if that is the first.
    Survey scan(int64_t offset, size_t limit);

    // Returns the records at the given offsets, damaged or not.
    Survey peek(const int64_t* offsets, size_t count);

    // Returns the joined payload at `offset`, which lies in `buffer`. `size` gets the record's bytes in the file.
    Bytes read(int64_t offset, std::vector<uint8_t>& buffer, uint32_t& size);

private:
    struct Framing {
        uint32_t size;
        uint32_t payload_size;
        bool is_split;
    };

    Framing measure(int64_t offset);
    Bytes join(int64_t offset, uint32_t size, std::vector<uint8_t>& buffer);
    void add_row(int64_t offset, Survey& survey);

    FileWindow& window_;
    std::vector<uint8_t> split_record_;
};

}  // namespace recio
