#include "sources/record.hpp"

#include <algorithm>

namespace recio {
namespace {

// The first read stops here, since a record's extent may also cover later records that an .idx leaves out.
constexpr size_t kFirstRead = 1 << 20;

}  // namespace

Fault read_record(const OpenFile& file, int64_t offset, uint32_t size, std::vector<uint8_t>& buffer, Bytes& payload) {
    size_t have = 0;
    bool file_ended = false;
    // Returns false if the storage failed.
    auto fill = [&](size_t wanted) {
        if (wanted <= have || file_ended) return true;
        wanted = std::min<size_t>(size, std::max({wanted, kFirstRead, 2 * have}));
        if (buffer.size() < wanted) buffer.resize(wanted);
        const int64_t count = file.read(offset + int64_t(have), buffer.data() + have, wanted - have);
        if (count < 0) return false;
        have += size_t(count);
        file_ended = have < wanted;
        return true;
    };
    auto limit = [&] { return std::string(file_ended ? "the file ends" : "the file ends or the next record starts"); };

    size_t at = 0;
    size_t joined_end = kPartHeaderSize;
    for (bool is_first = true;; is_first = false) {
        if (!fill(at + kPartHeaderSize)) return failed_read();
        if (have < at + kPartHeaderSize)
            return {Fault::record, limit() + " inside the record, after " + std::to_string(have) + " bytes"};
        const PartHeader part(&buffer[at]);
        if (!part.is_valid(is_first))
            return {Fault::record, is_first ? "no record starts here" : "a part of this split record is missing"};
        at += kPartHeaderSize;
        if (!fill(at + part.length)) return failed_read();
        if (have < at + part.length)
            return {Fault::record, "its header declares " + std::to_string(part.length) + " bytes but " + limit() +
                                       " after " + std::to_string(have - at)};
        if (!is_first) {
            std::memcpy(buffer.data() + joined_end, &kMagic, sizeof kMagic);
            joined_end += sizeof kMagic;
            std::memmove(buffer.data() + joined_end, buffer.data() + at, part.length);
        }
        joined_end += part.length;
        at += part.padded_length();
        if (part.ends_record()) break;
    }
    payload = {buffer.data() + kPartHeaderSize, joined_end - kPartHeaderSize};
    return {};
}

Fault split_payload(Bytes payload, ImageRecord& record) {
    const uint64_t start = payload.size < kImageHeaderSize ? kImageHeaderSize : image_start(payload.data);
    if (payload.size < start)
        return {Fault::decode, "not an image record: it has " + std::to_string(payload.size) +
                                   " bytes, but its header and labels need " + std::to_string(start)};
    const uint32_t vector_length = read_unaligned<uint32_t>(payload.data);
    record.labels = payload.data + (vector_length ? kImageHeaderSize : 4);
    record.label_count = vector_length ? vector_length : 1;
    record.id = read_unaligned<uint64_t>(payload.data + 8);
    record.image = {payload.data + start, payload.size - size_t(start)};
    return {};
}

}  // namespace recio
