#include "decode/engine/labels.hpp"

#include <algorithm>

namespace recio {
namespace {

// MXNet's layout: the header's length, an object's length, the rest of the header, then the objects.
Fault read_objects(const ImageRecord& record, size_t most, std::vector<Object>& objects) {
    auto value = [&](size_t index) {
        float number;
        std::memcpy(&number, record.labels + 4 * index, 4);
        return number;
    };
    auto length = [&](size_t index) {  // 0 unless it is one
        const float number = index < record.label_count ? value(index) : 0;
        return number > 0 && number < 1e9 && number == floorf(number) ? size_t(number) : 0;
    };
    const size_t count = record.label_count, start = length(0), width = length(1);
    if (start < 2 || width < 5 || start > count || (count - start) % width || (count - start) / width > most)
        return {Fault::boxes, "its label of " + std::to_string(count) + " value(s) is not a detection label"};
    for (size_t at = start; at < count; at += width) {
        Object object{value(at), {}};
        for (int i = 0; i < 4; ++i) object.corners[i] = std::clamp(value(at + 1 + i), 0.0f, 1.0f);
        if (object.corners[2] > object.corners[0] && object.corners[3] > object.corners[1]) objects.push_back(object);
    }
    return {};
}

}  // namespace

Fault read_labels(const DecodeSpec& spec, const ImageRecord& record, float* row, std::vector<Object>& objects) {
    objects.clear();
    if (spec.boxes) return read_objects(record, size_t(spec.label_width) / 5, objects);
    if (!spec.label_width) return {};
    const bool one = spec.label_column >= 0;
    if (one ? uint32_t(spec.label_column) >= record.label_count : record.label_count != uint32_t(spec.label_width))
        return {Fault::label, "its label has " + std::to_string(record.label_count) + " value(s), but " +
                                  (one ? "label_column is " + std::to_string(spec.label_column)
                                       : "the batch's labels have " + std::to_string(spec.label_width))};
    std::memcpy(row, record.labels + (one ? 4 * spec.label_column : 0), 4 * size_t(spec.label_width));
    return {};
}

void write_objects(const std::vector<Object>& objects, float* row, int width) {
    std::fill_n(row, width, -1.0f);
    for (const Object& object : objects) {
        *row++ = object.label;
        for (const double corner : object.corners) *row++ = float(corner);
    }
}

}  // namespace recio
