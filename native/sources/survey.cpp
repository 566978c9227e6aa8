#include "sources/survey.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <system_error>

namespace recio {
namespace {

constexpr uint32_t kMaxPayload = (1u << 29) - 1;

// Headers closer than `dense` are cheaper to read together with the bytes between them.
struct Pace {
    int64_t dense;
    size_t least, growth, most;
};
constexpr Pace kLocal{4096, 256, 2, 256 << 10}, kRemote{1 << 20, 4096, 4, 8 << 20};

uint32_t word_at(const uint8_t* p) {
    uint32_t value;
    std::memcpy(&value, p, 4);
    return value;
}

}  // namespace

const uint8_t* Surveyor::bytes_at(int64_t offset, size_t size) {
    if (offset < window_start_ || offset + int64_t(size) > window_end_) {
        const Pace& pace = fetch_ ? kRemote : kLocal;
        const bool dense = offset >= window_start_ && offset - window_end_ < pace.dense;
        read_ahead_ = std::clamp(std::max(dense ? pace.growth * read_ahead_ : 0, expected_), pace.least, pace.most);
        const size_t wanted = std::max(size, read_ahead_);
        if (window_.size() < wanted) window_.resize(wanted);
        const int64_t count =
            fetch_ ? fetch_(offset, window_.data(), wanted) : read_at(fd_, offset, window_.data(), wanted);
        if (count < 0) throw std::system_error(errno, std::generic_category());
        window_start_ = offset;
        window_end_ = offset + count;
        if (size_t(count) < size) throw Damage("the file has become shorter since it was opened");
    }
    return window_.data() + (offset - window_start_);
}

Surveyor::Extent Surveyor::measure(int64_t offset) {
    if (offset < 0 || offset >= file_size_) throw Damage("the file ends before this record");
    uint64_t payload_size = 0;
    for (int64_t at = offset;;) {
        const bool first = at == offset;
        if (file_size_ - at < int64_t(kPartHeaderSize))
            throw Damage("the file ends inside the record, after " + std::to_string(file_size_ - offset) + " bytes");
        const uint8_t* header = bytes_at(at, kPartHeaderSize);
        const uint32_t flag = word_at(header + 4) >> 29, length = word_at(header + 4) & kMaxPayload;
        if (word_at(header) != kMagic || flag > 3 || (flag < 2) != first)
            throw Damage(first ? "no record starts here" : "a part of this split record is missing");
        at += int64_t(kPartHeaderSize);
        const int64_t padded = (int64_t(length) + 3) & ~int64_t(3);
        if (file_size_ - at < padded)
            throw Damage("its header declares " + std::to_string(file_size_ - at < length ? length : padded) +
                         " bytes but the file ends after " + std::to_string(file_size_ - at));
        at += padded;
        payload_size += length + (first ? 0 : 4);
        if (payload_size > kMaxPayload) throw Damage("its parts add up to more than a record can hold");
        if (flag == 0 || flag == 3) return {uint32_t(at - offset), uint32_t(payload_size), !first};
    }
}

Bytes Surveyor::join(int64_t offset, uint32_t size) {
    Bytes payload;
    if (fetch_) offset = reinterpret_cast<int64_t>(bytes_at(offset, size));
    const Fault fault = read_record({offset, 0, size, 0, fd_, kInMemory}, record_, payload);
    if (fault.kind == Fault::storage) throw std::system_error(errno, std::generic_category());
    if (fault) throw Damage(fault.cause);
    return payload;
}

Bytes Surveyor::read(int64_t offset, uint32_t& size) {
    size = measure(offset).size;
    return join(offset, size);
}

void Surveyor::add_row(int64_t offset, Survey& survey) {
    const Extent extent = measure(offset);
    Bytes payload{nullptr, extent.payload_size};
    if (extent.split) {
        payload = join(offset, extent.size);
    } else if (payload.size >= kImageHeaderSize) {  // fetch no more than split_payload looks at
        const int64_t start = offset + int64_t(kPartHeaderSize);
        payload.data = bytes_at(start, kImageHeaderSize);
        const uint64_t head = kImageHeaderSize + uint64_t(word_at(payload.data)) * 4;
        if (head <= payload.size) payload = {bytes_at(start, size_t(head)), size_t(head)};
    }
    ImageRecord record{};
    if (!split_payload(payload, record)) {
        record.image.size += extent.payload_size - payload.size;
        survey.labels.resize(survey.labels.size() + record.label_count);
        std::memcpy(&*(survey.labels.end() - record.label_count), record.labels, size_t(record.label_count) * 4);
    }
    survey.offsets.push_back(offset);
    survey.sizes.push_back(extent.size);
    survey.label_counts.push_back(record.label_count);
    survey.image_sizes.push_back(uint32_t(record.image.size));
}

Survey Surveyor::scan(int64_t offset, size_t limit) {
    Survey survey;
    try {
        for (; offset < file_size_ && survey.sizes.size() < limit; offset += survey.sizes.back())
            add_row(offset, survey);
    } catch (const Damage&) {
        if (survey.sizes.empty()) throw;
    }
    return survey;
}

Survey Surveyor::peek(const int64_t* offsets, size_t count) {
    Survey survey;
    for (size_t i = 0; i < count; ++i) {
        try {
            add_row(offsets[i], survey);
        } catch (const Damage&) {
            survey.offsets.push_back(offsets[i]);
            for (auto* column : {&survey.sizes, &survey.label_counts, &survey.image_sizes}) column->push_back(0);
        }
    }
    return survey;
}

}  // namespace recio
