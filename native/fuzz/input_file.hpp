// Presents a fuzz target's input to the core as a file, either local or remote.
#pragma once

#include "fuzz/fuzz.hpp"
#include "storage/file_window.hpp"

namespace recio {

// The caller keeps the bytes alive.
class InputFile {
public:
    explicit InputFile(Bytes bytes) : bytes_(bytes), file_(std::tmpfile()) {
        REQUIRE(file_);
        REQUIRE(!bytes.size || std::fwrite(bytes.data, bytes.size, 1, file_) == 1);
        REQUIRE(std::fflush(file_) == 0);
    }
    InputFile(const InputFile&) = delete;
    ~InputFile() { std::fclose(file_); }

    Bytes bytes() const { return bytes_; }
    int32_t descriptor() const { return fileno(file_); }

    // With `lost_bytes`, the window acts as if the file had been that much longer when it was opened.
    FileWindow window(bool is_remote, size_t lost_bytes = 0) const {
        const int64_t size = int64_t(bytes_.size + lost_bytes);
        if (!is_remote) return FileWindow(descriptor(), size);
        const Fetch fetch = [bytes = bytes_](int64_t offset, uint8_t* out, size_t wanted) {
            const size_t start = std::min(size_t(offset), bytes.size);
            const size_t count = std::min(wanted, bytes.size - start);
            std::copy_n(bytes.data + start, count, out);
            return int64_t(count);
        };
        return FileWindow(fetch, size);
    }

private:
    Bytes bytes_;
    std::FILE* file_;
};

}  // namespace recio
