#include "decode/engine/labels.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace recio {
namespace {

constexpr size_t kValuesInObject = 5;

// Returns the value at `place` if it can be a length, and otherwise 0.
size_t length_at(const LabelValues& label, size_t place) {
    int64_t length = 0;
    return place < label.count && label.integer(place, length) && length > 0 ? size_t(length) : 0;
}

// MXNet's layout has the header's length, an object's length, the rest of the header, and then the objects.
Fault read_objects(const LabelValues& label, size_t most_objects, std::vector<Object>& objects) {
    const size_t count = label.count;
    const size_t start = length_at(label, 0);
    const size_t width = length_at(label, 1);
    const bool has_layout = start >= 2 && start <= count && width >= kValuesInObject && (count - start) % width == 0;
    if (!has_layout || (count - start) / width > most_objects)
        return {Fault::boxes, "its label of " + std::to_string(count) + " value(s) is not a detection label"};
    for (size_t at = start; at < count; at += width) {
        Object object{float(label.real(at)), {}};
        for (int side = 0; side < 4; ++side) object.corners[side] = std::clamp(label.real(at + 1 + side), 0.0, 1.0);
        if (object.corners[2] > object.corners[0] && object.corners[3] > object.corners[1]) objects.push_back(object);
    }
    return {};
}

// Returns the shortest text that gives the stored value back.
std::string text_of(const LabelValues& label, size_t place) {
    const double value = label.real(place);
    char text[32];
    for (int digits = 1; digits <= 17; ++digits) {
        std::snprintf(text, sizeof text, "%.*g", digits, value);
        const double parsed = std::strtod(text, nullptr);
        if ((label.type == LabelValues::float32 ? double(float(parsed)) : parsed) == value) break;
    }
    return text;
}

}  // namespace

Fault read_label(const LabelFormat& format, const LabelValues& label, uint8_t* row, std::vector<Object>& objects) {
    objects.clear();
    if (format.kind == LabelFormat::boxes) return read_objects(label, size_t(format.width) / kValuesInObject, objects);
    if (!format.width) return {};

    const bool picks_one = format.column >= 0;
    if (picks_one ? uint32_t(format.column) >= label.count : uint32_t(format.width) != label.count) {
        const std::string wanted = picks_one ? "label_column is " + std::to_string(format.column)
                                             : "the batch's labels have " + std::to_string(format.width);
        return {Fault::label_width, "its label has " + std::to_string(label.count) + " value(s), but " + wanted};
    }
    for (int column = 0; column < format.width; ++column) {
        const size_t place = size_t(picks_one ? format.column : column);
        if (format.kind == LabelFormat::float32) {
            reinterpret_cast<float*>(row)[column] = float(label.real(place));
        } else if (!label.integer(place, reinterpret_cast<int64_t*>(row)[column])) {
            return {Fault::label_value, "its label " + text_of(label, place) + " is not an integer"};
        }
    }
    return {};
}

void write_objects(const LabelFormat& format, const std::vector<Object>& objects, uint8_t* row) {
    float* value = reinterpret_cast<float*>(row);
    std::fill_n(value, format.width, -1.0f);
    for (const Object& object : objects) {
        *value++ = object.label;
        for (const double corner : object.corners) *value++ = float(corner);
    }
}

}  // namespace recio
