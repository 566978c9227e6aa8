#include "storage/record.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "storage/system.hpp"

namespace recio {
namespace {

// The first read stops here, since `Location::size` may also cover records that an .idx leaves out.
constexpr size_t kFirstRead = 1 << 20;

template <typename T>
T field(const uint8_t* p) {
    T value;
    std::memcpy(&value, p, sizeof value);
    return value;
}

}  // namespace

int64_t read_at(int32_t fd, int64_t offset, uint8_t* out, size_t size) {
    if (fd == kInMemory) {
        std::memcpy(out, reinterpret_cast<const void*>(offset), size);
        return int64_t(size);
    }
    size_t done = 0;
    while (done < size) {
        const int64_t count = read_once(fd, offset + int64_t(done), out + done, size - done);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) return -1;
        if (count > 0) done += size_t(count);
    }
    return int64_t(done);
}

Fault read_record(const Location& where, std::vector<uint8_t>& buffer, Bytes& payload) {
    size_t have = 0;
    bool file_ended = false;
    auto fill = [&](size_t wanted) {  // false if the storage failed
        if (wanted <= have || file_ended) return true;
        wanted = std::min<size_t>(where.size, std::max({wanted, kFirstRead, 2 * have}));
        if (buffer.size() < wanted) buffer.resize(wanted);
        const int64_t count = read_at(where.fd, where.offset + int64_t(have), buffer.data() + have, wanted - have);
        if (count < 0) return false;
        have += size_t(count);
        file_ended = have < wanted;
        return true;
    };
    auto storage_fault = [] {
        return Fault{Fault::storage, "the read failed: " + std::generic_category().message(errno)};
    };
    auto limit = [&] { return file_ended ? "the file ends" : "the file ends or the next record starts"; };

    size_t at = 0, end = kPartHeaderSize;  // the next part's header; the end of the joined payload
    for (bool first = true;; first = false) {
        if (!fill(at + kPartHeaderSize)) return storage_fault();
        if (have < at + kPartHeaderSize)
            return {Fault::record,
                    std::string(limit()) + " inside the record, after " + std::to_string(have) + " bytes"};
        const uint32_t word = field<uint32_t>(&buffer[at + 4]), flag = word >> 29, length = word & 0x1FFFFFFF;
        if (field<uint32_t>(&buffer[at]) != kMagic || flag > 3 || (flag < 2) != first)
            return {Fault::record, first ? "no record starts here" : "a part of this split record is missing"};
        at += kPartHeaderSize;
        if (!fill(at + length)) return storage_fault();
        if (have < at + length)
            return {Fault::record, "its header declares " + std::to_string(length) + " bytes but " + limit() +
                                       " after " + std::to_string(have - at)};
        if (!first) {
            std::memcpy(buffer.data() + end, &kMagic, 4);
            end += 4;
            std::memmove(buffer.data() + end, buffer.data() + at, length);
        }
        end += length;
        at += (size_t(length) + 3) & ~size_t(3);
        if (flag == 0 || flag == 3) break;
    }
    payload = {buffer.data() + kPartHeaderSize, end - kPartHeaderSize};
    return {};
}

Fault split_payload(Bytes payload, ImageRecord& record) {
    const uint32_t flag = payload.size < kImageHeaderSize ? 0 : field<uint32_t>(payload.data);
    const uint64_t start = kImageHeaderSize + uint64_t(flag) * 4;
    if (payload.size < start)
        return {Fault::decode, "not an image record: it has " + std::to_string(payload.size) +
                                   " bytes, but its header and labels need " + std::to_string(start)};
    record.labels = payload.data + (flag ? kImageHeaderSize : 4);
    record.label_count = flag ? flag : 1;
    record.id = field<uint64_t>(payload.data + 8);
    record.image = {payload.data + start, payload.size - size_t(start)};
    return {};
}

}  // namespace recio
