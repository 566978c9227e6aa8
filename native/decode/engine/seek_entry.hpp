// An image's entry in a seek file: checksums that tie it to the image, and then its seek points or a copy of it.
#pragma once

#include <vector>

#include "decode/jpeg/scans.hpp"
#include "decode/jpeg/walker.hpp"
#include "decode/pixels/rows.hpp"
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

// An entry that has no seek points of the image itself may go on with a copy, which starts with this.
struct CopyHead {
    enum Kind : uint32_t { baseline = 1, pixels = 2 };

    // The copy's seek points follow, and then its file.
    struct Baseline {
        uint32_t point_count, segment_mcus, scan_offset;
    };
    // A plane of each channel follows.
    struct Pixels {
        uint32_t width, height, channels;
    };

    uint32_t kind;
    union {
        Baseline of_baseline;
        Pixels of_pixels;
    };
};

constexpr size_t kMostCopiedPixels = 128 * 128;

// A baseline JPEG that has the image's pixels and orientation.
struct BaselineCopy {
    StoredSample sample;  // This has only the JPEG, which lies in no extent of the data.
    const SeekPoint* points;
    size_t offset;  // where the JPEG starts in the entry
};

// Appends the entry of any image to `out`, with no copy.
void append_seek_entry(Walker& walker, Bytes image, std::vector<uint8_t>& out);

// These two do the same in steps, for points that are found in between. `header` is null for an image that the window
// decoder does not take, and `points` is null for that or for a scan that cannot be walked.
SeekEntryHead seek_entry_head(Bytes image, const JpegHeader* header);
void append_seek_entry(SeekEntryHead head, const SeekPoint* points, size_t count, std::vector<uint8_t>& out);

// Appends the entry of a multi-scan JPEG with its copy. Returns false, and appends nothing, for any other image.
bool append_entry_with_baseline(ScanDecoder& scans, Walker& walker, Bytes image, std::vector<uint8_t>& out);
// `pixels` are planar, have one channel or three, and are at most kMostCopiedPixels.
void append_entry_with_pixels(Bytes image, const PixelArray& pixels, std::vector<uint8_t>& out);

// Returns the key under which the open sample and its entry count as verified, for as long as neither file changes.
// There is no key unless both are in files.
VerifiedSet::Key key_of_entry(const SampleReader& reader, const FileTable& files, const Location& location);

// Seek points take about a twentieth of their image's size, and a copy about as much as the image.
inline bool is_likely_a_copy(const Extent& entry, size_t image_size) { return entry.size >= image_size / 4; }

// Returns some bytes of an entry as an extent.
inline Extent part_of(Extent entry, size_t begin, size_t size) {
    entry.offset += int64_t(begin);
    entry.size = uint32_t(size);
    return entry;
}

// Holds the entry that was read last, and says whether it belongs to a sample. Each worker has its own.
class SeekEntry {
public:
    // Returns false if there is no entry, or if it is damaged. Nothing else may then be called.
    bool read(SampleReader& reader, const FileTable& files, const Extent& extent);

    // Reads a baseline copy only up to its scan, and checks no checksum. Only `baseline_copy` may then be called.
    bool read_start_of_copy(SampleReader& reader, const FileTable& files, const Extent& extent);

    // Reads only the head, and checks no checksum. Only `has_points`, `header_size` and `fits` may then be called.
    bool read_head(SampleReader& reader, const FileTable& files, const Extent& extent);

    bool has_points() const { return head().scan_offset != 0; }
    // Reading this much of the image is enough for `matches_header`.
    size_t header_size() const { return head().scan_offset; }

    bool matches(const StoredSample& sample) const;
    // This checks the image's size, and its bytes up to the scan.
    bool matches_header(const StoredSample& sample) const;
    // Returns whether the entry has the shape that the image's header calls for.
    bool fits(const StoredSample& sample, const JpegHeader& header) const;
    // Returns null unless it fits.
    const SeekPoint* points(const StoredSample& sample, const JpegHeader& header) const;

    // These two return false unless the entry has such a copy. It is the sample's only if the entry `matches`.
    bool baseline_copy(JpegHeader& header, BaselineCopy& copy) const;
    bool pixel_copy(PixelArray& pixels) const;

private:
    // Makes room for an entry, or returns null if the sample cannot have one of this size.
    uint8_t* start_reading(const SampleReader& reader, const Extent& extent);
    // Returns null unless there is a copy of this kind.
    const CopyHead* copy_head(CopyHead::Kind kind) const;
    const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(words_.data()); }
    const SeekEntryHead& head() const { return *reinterpret_cast<const SeekEntryHead*>(words_.data()); }
    // Returns how many bytes before the image the entry also covers.
    size_t prefix(const StoredSample& sample) const { return is_version1_ ? sample.record_header : 0; }

    Scratch<uint64_t> words_;
    size_t size_ = 0;
    size_t read_size_ = 0;
    bool is_version1_ = false;
};

}  // namespace recio
