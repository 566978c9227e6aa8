#include "decode/engine/seek_entry.hpp"

#include <cstring>

#include "storage/crc32c.hpp"

namespace recio {
namespace {

uint32_t crc_of_entry(const uint8_t* entry, size_t size) {
    return crc32c(entry + sizeof(uint32_t), size - sizeof(uint32_t));
}

}  // namespace

SeekEntryHead seek_entry_head(Bytes image, const JpegHeader* header) {
    SeekEntryHead head{};
    head.image_crc = crc32c(image.data, image.size);
    head.image_size = uint32_t(image.size);
    if (header) {
        head.scan_offset = uint32_t(header->scan_offset);
        head.header_crc = crc32c(image.data, header->scan_offset);
        head.segment_mcus = uint32_t(header->frame.segment_mcus);
    }
    return head;
}

void append_seek_entry(Walker& walker, Bytes image, std::vector<uint8_t>& out) {
    JpegHeader header;
    if (!parse_header(image, header)) return append_seek_entry(seek_entry_head(image, nullptr), nullptr, 0, out);
    const SeekPoint* points = walker.walk(header, scan_of(image, header), header.frame.mcus_y);
    append_seek_entry(seek_entry_head(image, &header), points, point_count(header.frame), out);
}

void append_seek_entry(SeekEntryHead head, const SeekPoint* points, size_t count, std::vector<uint8_t>& out) {
    if (!points) head = {0, head.image_crc, head.image_size, 0, 0, 0};
    const size_t point_bytes = points ? count * sizeof(SeekPoint) : 0;
    const size_t size = sizeof head + point_bytes;
    out.resize(out.size() + size);
    uint8_t* entry = out.data() + out.size() - size;
    std::memcpy(entry, &head, sizeof head);
    if (points) std::memcpy(entry + sizeof head, points, point_bytes);
    head.entry_crc = crc_of_entry(entry, size);
    std::memcpy(entry, &head.entry_crc, sizeof head.entry_crc);
}

bool SeekEntry::read(SampleReader& reader, const FileTable& files, const Extent& extent) {
    // A seek point stands for at least a byte of the scan, which bounds what a forged table can make us allocate.
    if (extent.size < sizeof(SeekEntryHead)) return false;
    if ((extent.size - sizeof(SeekEntryHead)) / sizeof(SeekPoint) > reader.stored_size()) return false;
    size_ = extent.size;
    is_version1_ = extent.packing == Packing::version1_entry;
    uint8_t* bytes = reinterpret_cast<uint8_t*>(words_.reserve(size_ / sizeof(uint64_t) + 1));
    return !reader.read_extent(files, extent, bytes) && head().entry_crc == crc_of_entry(bytes, size_);
}

bool SeekEntry::matches(const StoredSample& sample) const {
    const size_t size = prefix(sample) + sample.image.size;
    return head().image_size == size && head().image_crc == crc32c(sample.image.data - prefix(sample), size);
}

bool SeekEntry::matches_header(const StoredSample& sample) const {
    return head().image_size == prefix(sample) + sample.image_size &&
           head().scan_offset <= prefix(sample) + sample.image.size &&
           head().header_crc == crc32c(sample.image.data - prefix(sample), head().scan_offset);
}

const SeekPoint* SeekEntry::points(const StoredSample& sample, const JpegHeader& header) const {
    const bool fits = head().scan_offset == prefix(sample) + header.scan_offset &&
                      head().segment_mcus == uint32_t(header.frame.segment_mcus) &&
                      size_ == sizeof(SeekEntryHead) + point_count(header.frame) * sizeof(SeekPoint);
    return fits ? reinterpret_cast<const SeekPoint*>(&head() + 1) : nullptr;
}

}  // namespace recio
