#include "sources/sample_reader.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sources/record.hpp"
#include "storage/crc32c.hpp"
#include "storage/timer.hpp"

namespace recio {
namespace {

// A buffer that one giant image has grown past this size is given back.
constexpr size_t kKeptBytes = 16 << 20;
// The first read of a record's start allows for this many label values. A longer label takes a second read.
constexpr size_t kUsualLabelValues = 32;

Fault take_apart(Bytes payload, StoredSample& sample) {
    ImageRecord record;
    if (Fault fault = split_payload(payload, record)) return fault;
    sample.image = record.image;
    sample.image_size = record.image.size;
    sample.record_header = size_t(record.image.data - payload.data);
    sample.image_offset = int64_t(kPartHeaderSize + sample.record_header);
    sample.label = {record.labels, record.label_count, LabelValues::float32};
    sample.id = record.id;
    return {};
}

bool is_packed(const Extent& extent) {
    return extent.packing == Packing::zip_stored || extent.packing == Packing::zip_deflated ||
           extent.packing == Packing::snappy;
}

Fault check_lead(const Extent& extent, const uint8_t* bytes) {
    if (extent.lead <= extent.size && crc32c(bytes, extent.lead) == extent.checksum) return {};
    return {Fault::changed, "the file has changed since its table of samples was made"};
}

// Times a step of reading, unless its file is held in memory. Looking at the clock would then cost as much as the step.
std::optional<Timer> time_unless_held(bool is_held, uint64_t& total_ns) {
    if (is_held) return std::nullopt;
    return std::optional<Timer>(std::in_place, total_ns);
}

}  // namespace

double LabelValues::real(size_t place) const {
    if (type == float32) return read_unaligned<float>(bytes + 4 * place);
    if (type == float64) return read_unaligned<double>(bytes + 8 * place);
    return double(read_unaligned<int64_t>(bytes + 8 * place));
}

bool LabelValues::integer(size_t place, int64_t& out) const {
    if (type == int64) {
        out = read_unaligned<int64_t>(bytes + 8 * place);
        return true;
    }
    const double value = real(place);
    if (!(value >= -0x1p63 && value < 0x1p63 && value == std::floor(value))) return false;
    out = int64_t(value);
    return true;
}

Fault SampleReader::open(const FileTable& files, const Location& location) {
    if (location.witness.size) {
        if (Fault fault = check_witness(files, location.witness)) return fault;
    }
    const auto timer = time_unless_held(files.holds_files(), read_ns);
    extent_ = location.image;
    table_label_.bytes = reinterpret_cast<const uint8_t*>(location.label.offset);
    table_label_.count = location.label.size / 8;
    table_label_.type = location.label.packing == Packing::int64_values ? LabelValues::int64 : LabelValues::float64;
    if (extent_.packing == Packing::damaged) return {Fault::damaged, "it does not match its checksum"};
    if (Fault fault = files.open(extent_.file, file_)) return fault;
    if (extent_.packing == Packing::whole_file) {
        if (file_.size() > kMaxPayload)
            return {Fault::decode, "it has " + std::to_string(file_.size()) + " bytes, and the limit for an image is " +
                                       std::to_string(kMaxPayload)};
        extent_.size = uint32_t(file_.size());
    }
    return {};
}

void SampleReader::close() {
    file_.close();
    if (buffer_.size() > kKeptBytes) buffer_ = std::vector<uint8_t>();
    if (unpacked_.size() > kKeptBytes) unpacked_ = std::vector<uint8_t>();
}

Fault SampleReader::check_witness(const FileTable& files, const Extent& witness) {
    if (buffer_.size() < witness.size) buffer_.resize(witness.size);
    if (Fault fault = read_extent(files, witness, buffer_.data())) return fault;
    return check_lead(witness, buffer_.data());
}

Fault SampleReader::read_extent(const FileTable& files, const Extent& extent, uint8_t* out) {
    OpenFile file;
    if (Fault fault = files.open(extent.file, file)) return fault;
    return read_exactly(file, extent.offset, extent.size, out);
}

Fault SampleReader::read_field(const FileTable& files, const Extent& extent, const std::string& name, Bytes& content) {
    if (extent.packing == Packing::absent) return {Fault::field, "it has no field '" + name + "'"};
    Location location;
    location.image = extent;
    StoredSample sample;
    Fault fault = open(files, location);
    if (!fault) fault = read(sample);
    file_.close();
    content = sample.image;
    if (!fault) return {};
    if (fault.kind == Fault::missing || fault.kind == Fault::decode) fault.kind = Fault::field;
    return {fault.kind, "its field '" + name + "' cannot be read: " + fault.cause};
}

Fault SampleReader::read_exactly(const OpenFile& file, int64_t offset, size_t size, uint8_t* out) {
    const auto timer = time_unless_held(file.reads_held_bytes(), read_ns);
    const int64_t count = file.read(offset, out, size);
    if (count < 0) return failed_read();
    bytes_read += uint64_t(count);
    if (size_t(count) == size) return {};
    return {Fault::cut_off,
            "the file ends after " + std::to_string(count) + " of this sample's " + std::to_string(size) + " bytes"};
}

Fault SampleReader::read(StoredSample& sample) {
    if (is_packed(extent_)) return read_packed(extent_.unpacked_size, sample);
    if (extent_.packing != Packing::record) return read_plain(extent_.size, sample);
    Bytes payload;
    {
        const Timer timer(read_ns);
        if (Fault fault = read_record(file_, extent_.offset, extent_.size, buffer_, payload)) return fault;
        bytes_read += payload.size;
    }
    if (Fault fault = take_apart(payload, sample)) return fault;
    if (PartHeader(buffer_.data()).kind != PartHeader::whole) sample.image_offset = -1;
    return {};
}

// Reads the first `size` bytes of the extent, which must cover its lead.
Fault SampleReader::read_plain(size_t size, StoredSample& sample) {
    if (buffer_.size() <= size) buffer_.resize(size + 1);  // Even an empty image has an address.
    if (Fault fault = read_exactly(file_, extent_.offset, size, buffer_.data())) return fault;
    if (Fault fault = check_lead(extent_, buffer_.data())) return fault;
    sample = {};
    sample.image = {buffer_.data() + extent_.lead, size - extent_.lead};
    sample.image_size = extent_.size - extent_.lead;
    sample.image_offset = extent_.lead;
    sample.label = table_label_;
    return {};
}

bool SampleReader::read_start(size_t size, StoredSample& sample) {
    if (extent_.packing == Packing::record) return read_record_start(size, sample);
    if (is_packed(extent_)) return !read_packed(size, sample);
    return !read_plain(std::min<size_t>(extent_.lead + size, extent_.size), sample);
}

bool SampleReader::read_record_start(size_t size, StoredSample& sample) {
    size_t have = 0;
    auto fill = [&](uint64_t wanted) {
        wanted = std::min<uint64_t>(wanted, extent_.size);
        if (wanted <= have) return true;
        if (buffer_.size() < wanted) buffer_.resize(wanted);
        const Fault fault = read_exactly(file_, extent_.offset + int64_t(have), wanted - have, buffer_.data() + have);
        have = wanted;
        return !fault;
    };
    constexpr size_t kHeaders = kPartHeaderSize + kImageHeaderSize;
    if (extent_.size < kHeaders || !fill(kHeaders + kUsualLabelValues * sizeof(float) + size)) return false;
    const PartHeader part(buffer_.data());
    if (!part.is_valid(true) || part.kind != PartHeader::whole || kPartHeaderSize + part.length > extent_.size)
        return false;
    const uint64_t start = image_start(buffer_.data() + kPartHeaderSize);
    if (start > part.length || !fill(kPartHeaderSize + start + size)) return false;
    const Bytes payload_start{buffer_.data() + kPartHeaderSize, std::min<size_t>(have - kPartHeaderSize, part.length)};
    if (take_apart(payload_start, sample)) return false;
    sample.image_size = part.length - sample.record_header;
    return true;
}

DeviceBytes SampleReader::on_device(const StoredSample& sample) const {
    if (sample.image_offset < 0) return {};
    return file_.on_device(extent_.offset + sample.image_offset, sample.image_size);
}

bool SampleReader::read_part(const StoredSample& sample, size_t begin, size_t size, uint8_t* out) {
    if (is_packed(extent_) && sample.image_offset < 0) return read_packed_part(begin, size, out);
    return !read_exactly(file_, extent_.offset + sample.image_offset + int64_t(begin), size, out);
}

}  // namespace recio
