// An image's entry in a seek file: checksums that tie it to the image, and then its seek points.
#pragma once

#include <vector>

#include "decode/jpeg/walker.hpp"
#include "sources/sample_reader.hpp"

namespace recio {

// This is how an entry starts. docs/formats.md specifies it. In version 1 of the format, sizes, offsets and
// checksums are those of the whole RecordIO payload instead of the image.
struct SeekEntryHead {
    uint32_t entry_crc;  // This covers the rest of the entry.
    uint32_t image_crc;
    uint32_t image_size;
    uint32_t scan_offset;  // This is 0 for an image that the window decoder does not take.
    uint32_t header_crc;   // This covers the image up to its scan.
    uint32_t segment_mcus;
};

// Appends the entry of any image to `out`.
void append_seek_entry(Walker& walker, Bytes image, std::vector<uint8_t>& out);

// These two do the same in steps, for points that are found in between. `header` is null for an image that the window
// decoder does not take, and `points` is null for that or for a scan that cannot be walked.
SeekEntryHead seek_entry_head(Bytes image, const JpegHeader* header);
void append_seek_entry(SeekEntryHead head, const SeekPoint* points, size_t count, std::vector<uint8_t>& out);

// Holds the entry that was read last, and says whether it belongs to a sample. Each worker has its own.
class SeekEntry {
public:
    // Returns false if there is no entry, or if it is damaged. Nothing else may then be called.
    bool read(SampleReader& reader, const FileTable& files, const Extent& extent);

    bool has_points() const { return head().scan_offset != 0; }
    // Reading this much of the image is enough for `matches_header`.
    size_t header_size() const { return head().scan_offset; }

    bool matches(const StoredSample& sample) const;
    // This checks the image's size, and its bytes up to the scan.
    bool matches_header(const StoredSample& sample) const;
    // Returns null unless the entry has the shape that the image's header calls for.
    const SeekPoint* points(const StoredSample& sample, const JpegHeader& header) const;

private:
    const SeekEntryHead& head() const { return *reinterpret_cast<const SeekEntryHead*>(words_.data()); }
    // Returns how many bytes before the image the entry also covers.
    size_t prefix(const StoredSample& sample) const { return is_version1_ ? sample.record_header : 0; }

    Scratch<uint64_t> words_;
    size_t size_ = 0;
    bool is_version1_ = false;
};

}  // namespace recio
