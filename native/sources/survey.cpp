#include "sources/survey.hpp"

#include <cerrno>
#include <string>
#include <system_error>

namespace recio {

Surveyor::Framing Surveyor::measure(int64_t offset) {
    const int64_t file_size = window_.file_size();
    if (offset < 0 || offset >= file_size) throw Damage("the file ends before this record");
    uint64_t payload_size = 0;
    for (int64_t at = offset;;) {
        const bool is_first = at == offset;
        if (file_size - at < int64_t(kPartHeaderSize))
            throw Damage("the file ends inside the record, after " + std::to_string(file_size - offset) + " bytes");
        const PartHeader part(window_.bytes_at(at, kPartHeaderSize));
        if (!part.is_valid(is_first))
            throw Damage(is_first ? "no record starts here" : "a part of this split record is missing");
        at += int64_t(kPartHeaderSize);
        const int64_t left = file_size - at;
        if (left < part.padded_length())
            throw Damage("its header declares " +
                         std::to_string(left < part.length ? part.length : part.padded_length()) +
                         " bytes but the file ends after " + std::to_string(left));
        at += part.padded_length();
        payload_size += part.length + (is_first ? 0 : sizeof kMagic);
        if (payload_size > kMaxPayload) throw Damage("its parts add up to more than a record can hold");
        if (part.ends_record()) return {uint32_t(at - offset), uint32_t(payload_size), !is_first};
    }
}

Bytes Surveyor::join(int64_t offset, uint32_t size, std::vector<uint8_t>& buffer) {
    const OpenFile memory;
    const OpenFile* file = window_.local_file();
    if (!file) {
        file = &memory;
        offset = reinterpret_cast<int64_t>(window_.bytes_at(offset, size));
    }
    Bytes payload;
    const Fault fault = read_record(*file, offset, size, buffer, payload);
    if (fault.kind == Fault::storage) throw std::system_error(errno, std::generic_category());
    if (fault) throw Damage(fault.cause);
    return payload;
}

Bytes Surveyor::read(int64_t offset, std::vector<uint8_t>& buffer, uint32_t& size) {
    size = measure(offset).size;
    return join(offset, size, buffer);
}

void Surveyor::add_row(int64_t offset, Survey& survey) {
    const Framing framing = measure(offset);
    Bytes payload{nullptr, framing.payload_size};
    if (framing.is_split) {
        payload = join(offset, framing.size, split_record_);
    } else if (payload.size >= kImageHeaderSize) {
        // Fetch no more than split_payload looks at.
        const int64_t start = offset + int64_t(kPartHeaderSize);
        payload.data = window_.bytes_at(start, kImageHeaderSize);
        const uint64_t head_size = image_start(payload.data);
        if (head_size <= payload.size) payload = {window_.bytes_at(start, size_t(head_size)), size_t(head_size)};
    }
    ImageRecord record;
    if (!split_payload(payload, record)) {
        record.image.size += framing.payload_size - payload.size;
        const size_t first_label = survey.labels.size();
        survey.labels.resize(first_label + record.label_count);
        std::memcpy(&survey.labels[first_label], record.labels, record.label_count * sizeof(float));
    }
    survey.offsets.push_back(offset);
    survey.sizes.push_back(framing.size);
    survey.label_counts.push_back(record.label_count);
    survey.image_bytes.push_back(uint32_t(record.image.size));
    survey.ids.push_back(record.id);
}

Survey Surveyor::scan(int64_t offset, size_t limit) {
    Survey survey;
    try {
        while (offset < window_.file_size() && survey.sizes.size() < limit) {
            add_row(offset, survey);
            offset += survey.sizes.back();
        }
    } catch (const Damage&) {
        if (survey.sizes.empty()) throw;
    }
    return survey;
}

Survey Surveyor::peek(const int64_t* offsets, size_t count) {
    Survey survey;
    for (size_t row = 0; row < count; ++row) {
        try {
            add_row(offsets[row], survey);
        } catch (const Damage&) {
            survey.offsets.push_back(offsets[row]);
            survey.sizes.push_back(0);
            survey.label_counts.push_back(0);
            survey.image_bytes.push_back(0);
            survey.ids.push_back(0);
        }
    }
    return survey;
}

}  // namespace recio
