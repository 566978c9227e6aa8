// From a record's label to a row of the batch's labels.
#pragma once

#include "decode/engine/job.hpp"

namespace recio {

// Writes the row or, for detection labels, reads `objects` instead.
Fault read_labels(const DecodeSpec& spec, const ImageRecord& record, float* row, std::vector<Object>& objects);

// (class, xmin, ymin, xmax, ymax) for each object, then -1.
void write_objects(const std::vector<Object>& objects, float* row, int width);

}  // namespace recio
