#include "sources/locator.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "storage/system.hpp"

namespace recio {

void Locator::add(const Columns& columns, int64_t count) {
    files_.push_back(columns);
    starts_.push_back(starts_.back() + count);
}

int64_t Locator::locate(const int64_t* indices, size_t count, Location* out) const {
    std::vector<bool> checked(files_.size());
    for (size_t i = 0; i < count; ++i) {
        const int64_t index = indices[i];
        if (index < 0 || index >= starts_.back())
            throw std::out_of_range("index " + std::to_string(index) + " is out of range for " +
                                    std::to_string(starts_.back()) + " samples");
        const size_t number = size_t(std::upper_bound(starts_.begin(), starts_.end(), index) - starts_.begin()) - 1;
        const Columns& file = files_[number];
        if (file.mapped_size && !checked[number]) {
            if (size_of_file(file.seek_fd) != file.mapped_size) return int64_t(number);
            checked[number] = true;
        }
        const int64_t row = index - starts_[number];
        out[i] = {file.offsets[row], 0, file.sizes[row], 0, file.fd, file.seek_fd};
        if (file.entry_starts) {
            out[i].seek_offset = file.entry_starts[row];
            out[i].seek_size = uint32_t(uint64_t(file.entry_ends[row]) - uint64_t(file.entry_starts[row]));
        }
    }
    return -1;
}

}  // namespace recio
