#include "decode/engine/seek_entry.hpp"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "decode/jpeg/baseline_writer.hpp"
#include "storage/crc32c.hpp"

namespace recio {
namespace {

uint32_t crc_of_entry(const uint8_t* entry, size_t size) {
    return crc32c(entry + sizeof(uint32_t), size - sizeof(uint32_t));
}

constexpr size_t kCopyStart = sizeof(SeekEntryHead) + sizeof(CopyHead);

// This bounds what a forged table can make us allocate. A seek point stands for at least a byte of the scan.
size_t most_entry_bytes(size_t image_size) {
    return kCopyStart + std::max(sizeof(SeekPoint) * image_size, 3 * kMostCopiedPixels);
}

template <typename T>
Bytes bytes_at(const T* values, size_t count = 1) {
    return {reinterpret_cast<const uint8_t*>(values), count * sizeof(T)};
}

// Appends an entry that consists of these parts and zeros up to a multiple of 8 bytes, and sets its checksum.
void append_parts(std::initializer_list<Bytes> parts, std::vector<uint8_t>& out) {
    const size_t start = out.size();
    for (const Bytes& part : parts) out.insert(out.end(), part.data, part.data + part.size);
    out.resize(start + round_up(out.size() - start, sizeof(uint64_t)));
    const uint32_t crc = crc_of_entry(&out[start], out.size() - start);
    std::memcpy(&out[start], &crc, sizeof crc);
}

// Returns where a baseline copy's file starts in its entry.
uint64_t file_offset(const CopyHead::Baseline& head) {
    return kCopyStart + uint64_t(head.point_count) * sizeof(SeekPoint);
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
    append_parts({bytes_at(&head), bytes_at(points, points ? count : 0)}, out);
}

bool append_entry_with_baseline(ScanDecoder& scans, Walker& walker, Bytes image, std::vector<uint8_t>& out) {
    const std::vector<uint8_t> file = to_baseline(scans, image);
    const Bytes baseline{file.data(), file.size()};
    JpegHeader header;
    if (!parse_header(baseline, header)) return false;
    const SeekPoint* points = walker.walk(header, scan_of(baseline, header), header.frame.mcus_y);
    const size_t count = point_count(header.frame);

    CopyHead copy{};
    copy.kind = CopyHead::baseline;
    copy.of_baseline = {uint32_t(count), uint32_t(header.frame.segment_mcus), uint32_t(header.scan_offset)};
    if (!points || file_offset(copy.of_baseline) + baseline.size > most_entry_bytes(image.size)) return false;
    const SeekEntryHead head = seek_entry_head(image, nullptr);
    append_parts({bytes_at(&head), bytes_at(&copy), bytes_at(points, count), baseline}, out);
    return true;
}

void append_entry_with_pixels(Bytes image, const PixelArray& pixels, std::vector<uint8_t>& out) {
    const SeekEntryHead head = seek_entry_head(image, nullptr);
    CopyHead copy{};
    copy.kind = CopyHead::pixels;
    copy.of_pixels = {uint32_t(pixels.width), uint32_t(pixels.height), uint32_t(pixels.channels)};
    const size_t values = size_t(pixels.width) * pixels.height * pixels.channels;
    append_parts({bytes_at(&head), bytes_at(&copy), bytes_at(pixels.data, values)}, out);
}

VerifiedSet::Key key_of_entry(const SampleReader& reader, const FileTable& files, const Location& location) {
    if (!location.entry.size || location.image.file == kInMemory || location.entry.file == kInMemory) return {};
    OpenFile seek_file;
    if (files.open(location.entry.file, seek_file)) return {};
    const FileStatus image_status = reader.file().status();
    const FileStatus entry_status = seek_file.status();
    if (image_status.size < 0 || entry_status.size < 0) return {};
    const VerifiedSet::Key image_key = VerifiedSet::with_extent({}, location.image, image_status);
    return VerifiedSet::with_extent(image_key, location.entry, entry_status);
}

uint8_t* SeekEntry::start_reading(const SampleReader& reader, const Extent& extent) {
    if (extent.size < sizeof(SeekEntryHead) || extent.size > most_entry_bytes(reader.stored_size())) return nullptr;
    size_ = extent.size;
    is_version1_ = extent.packing == Packing::version1_entry;
    return reinterpret_cast<uint8_t*>(words_.reserve(size_ / sizeof(uint64_t) + 1));
}

bool SeekEntry::read(SampleReader& reader, const FileTable& files, const Extent& extent) {
    uint8_t* entry = start_reading(reader, extent);
    read_size_ = extent.size;
    return entry && !reader.read_extent(files, extent, entry) && head().entry_crc == crc_of_entry(entry, size_);
}

bool SeekEntry::read_head(SampleReader& reader, const FileTable& files, const Extent& extent) {
    uint8_t* entry = start_reading(reader, extent);
    read_size_ = sizeof(SeekEntryHead);
    return entry && !reader.read_extent(files, part_of(extent, 0, read_size_), entry);
}

bool SeekEntry::read_start_of_copy(SampleReader& reader, const FileTable& files, const Extent& extent) {
    uint8_t* entry = start_reading(reader, extent);
    read_size_ = 0;
    const auto read_up_to = [&](uint64_t end) {
        end = std::min<uint64_t>(end, size_);
        if (end <= read_size_) return true;
        const size_t begin = std::exchange(read_size_, end);
        return !reader.read_extent(files, part_of(extent, begin, end - begin), entry + begin);
    };
    // One read of this size has the points and the header of most copies.
    if (!entry || !read_up_to(1024 + size_ / 10)) return false;
    const CopyHead* copy = copy_head(CopyHead::baseline);
    return copy && read_up_to(file_offset(copy->of_baseline) + copy->of_baseline.scan_offset);
}

const CopyHead* SeekEntry::copy_head(CopyHead::Kind kind) const {
    if (is_version1_ || has_points() || size_ < kCopyStart) return nullptr;
    const CopyHead* copy = reinterpret_cast<const CopyHead*>(&head() + 1);
    return copy->kind == kind ? copy : nullptr;
}

bool SeekEntry::baseline_copy(JpegHeader& header, BaselineCopy& copy) const {
    const CopyHead* head = copy_head(CopyHead::baseline);
    if (!head || file_offset(head->of_baseline) > read_size_) return false;
    copy.offset = file_offset(head->of_baseline);
    copy.points = reinterpret_cast<const SeekPoint*>(head + 1);
    copy.sample = {};
    copy.sample.image = {bytes() + copy.offset, read_size_ - copy.offset};
    copy.sample.image_size = size_ - copy.offset;
    return parse_header(copy.sample.image, header) && head->of_baseline.point_count == point_count(header.frame) &&
           head->of_baseline.segment_mcus == uint32_t(header.frame.segment_mcus);
}

bool SeekEntry::pixel_copy(PixelArray& pixels) const {
    const CopyHead* head = copy_head(CopyHead::pixels);
    if (!head) return false;
    const auto [width, height, channels] = head->of_pixels;
    const uint64_t count = uint64_t(width) * height;
    if (!count || count > kMostCopiedPixels || (channels != 1 && channels != 3)) return false;
    pixels = {bytes() + kCopyStart, int(width), int(height), int(channels), true};
    return size_ == kCopyStart + round_up(count * channels, sizeof(uint64_t));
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

bool SeekEntry::fits(const StoredSample& sample, const JpegHeader& header) const {
    return head().scan_offset == prefix(sample) + header.scan_offset &&
           head().segment_mcus == uint32_t(header.frame.segment_mcus) &&
           size_ == sizeof(SeekEntryHead) + point_count(header.frame) * sizeof(SeekPoint);
}

const SeekPoint* SeekEntry::points(const StoredSample& sample, const JpegHeader& header) const {
    return fits(sample, header) ? reinterpret_cast<const SeekPoint*>(&head() + 1) : nullptr;
}

}  // namespace recio
