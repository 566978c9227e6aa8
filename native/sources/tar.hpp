// Walks the headers of a tar file: ustar, GNU, PAX and the older form without a magic word.
//
// It throws as a FileWindow does. It goes on past an end-of-archive marker, so joined archives lose no member.
#pragma once

#include <string>
#include <vector>

#include "storage/file_window.hpp"

namespace recio {

constexpr size_t kTarBlock = 512;

struct TarMember {
    enum Kind : uint8_t { file, folder, hard_link, symbolic_link, sparse_file, other };

    Kind kind = other;
    std::string name;
    int64_t offset = 0;     // This is where the member's first header starts.
    uint32_t lead = 0;      // This many bytes of headers come before its content.
    uint32_t checksum = 0;  // This is the CRC-32C of those headers.
    int64_t size = 0;
    std::string content;  // This is a link's target, or the bytes of a small file that were asked for.
};

struct TarWalk {
    std::vector<TarMember> members;
    int64_t next_offset = 0;
    bool is_after_end = false;  // Whether an end-of-archive marker lies just before `next_offset`.
};

// A larger file's content is never returned, and a larger PAX or GNU header is taken for damage.
constexpr int64_t kMostTarContent = 1 << 20;

// Returns whether this block has the checksum of a tar header.
bool is_tar_header(const uint8_t* block);

// Returns up to `limit` members from `offset` on, and fewer if their contents are large. It stops before damage, and
// throws if it has made no progress. A file's content is included if its name, in lower case, has one of the
// `wanted_endings`.
TarWalk walk_tar(FileWindow& window, int64_t offset, size_t limit, const std::vector<std::string>& wanted_endings);

}  // namespace recio
