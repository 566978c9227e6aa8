#include "storage/file_window.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace recio {
namespace {

// Headers closer than `dense_gap` are cheaper to read together with the bytes between them. While they stay that
// close, each read is `growth` times as long as the one before it.
struct Pace {
    int64_t dense_gap;
    size_t least_bytes;
    size_t growth;
    size_t most_bytes;
};
constexpr Pace kLocal{4096, 256, 2, 256 << 10};
constexpr Pace kRemote{1 << 20, 4096, 4, 8 << 20};

}  // namespace

const uint8_t* FileWindow::bytes_at(int64_t offset, size_t size) {
    if (offset < start_ || offset + int64_t(size) > end_) {
        const Pace& pace = fetch_ ? kRemote : kLocal;
        const bool is_dense = offset >= start_ && offset - end_ < pace.dense_gap;
        const size_t grown = is_dense ? pace.growth * read_ahead_ : 0;
        read_ahead_ = std::clamp(std::max(grown, expected_), pace.least_bytes, pace.most_bytes);
        const size_t wanted = std::max(size, read_ahead_);
        if (bytes_.size() < wanted) bytes_.resize(wanted);
        const int64_t count =
            fetch_ ? fetch_(offset, bytes_.data(), wanted) : file_.read(offset, bytes_.data(), wanted);
        if (count < 0) throw std::system_error(errno, std::generic_category());
        start_ = offset;
        end_ = offset + count;
        if (size_t(count) < size) throw Damage("the file has become shorter since it was opened");
    }
    return bytes_.data() + (offset - start_);
}

}  // namespace recio
