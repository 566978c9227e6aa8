#include "sources/tar.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>

#include "storage/crc32c.hpp"

namespace recio {
namespace {

constexpr int64_t kBlock = kTarBlock;
constexpr size_t kMostBytesInWalk = 16 << 20;

struct Header {
    char name[100];
    char mode_and_owner[24];
    char size[12];
    char time[12];
    char checksum[8];
    char type;
    char link[100];
    char magic[6];
    char version_and_names[82];
    char prefix[155];
    char padding[12];
};
static_assert(sizeof(Header) == kTarBlock);

// What the PAX and GNU headers before a member say about it.
struct Overrides {
    std::optional<std::string> name;
    std::optional<std::string> link;
    std::optional<int64_t> size;
    bool is_sparse = false;
};

std::string_view up_to_zero(std::string_view text) { return text.substr(0, text.find('\0')); }

template <size_t Size>
std::string_view text_of(const char (&field)[Size]) {
    return up_to_zero({field, Size});
}

// Returns -1 unless all of `digits` are a number that is not negative.
int64_t parse_number(std::string_view digits, int base) {
    int64_t value = -1;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    return error == std::errc() && end == digits.data() + digits.size() && value >= 0 ? value : -1;
}

// A field is octal text or, after a first byte of 0x80, a big-endian number. Returns -1 for anything else.
template <size_t Size>
int64_t number_of(const char (&field)[Size]) {
    if (uint8_t(field[0]) == 0x80) {
        int64_t value = 0;
        for (size_t place = 1; place < Size; ++place) {
            if (value >> 54) return -1;
            value = value << 8 | uint8_t(field[place]);
        }
        return value;
    }
    const std::string_view text = text_of(field);
    const size_t first = text.find_first_not_of(' ');
    if (first == text.npos) return 0;
    return parse_number(text.substr(first, text.find_last_not_of(' ') + 1 - first), 8);
}

// Each record is "LENGTH KEY=VALUE\n", where the length counts the whole record.
void read_pax_records(std::string_view records, Overrides& overrides) {
    while (!records.empty() && records[0] != '\0') {
        const size_t space = records.find(' ');
        const size_t equals = records.find('=');
        const int64_t length = parse_number(records.substr(0, space), 10);
        if (equals == records.npos || equals < space || length < int64_t(equals) + 2 ||
            length > int64_t(records.size()))
            throw Damage("a PAX header is damaged");
        const std::string_view key = records.substr(space + 1, equals - space - 1);
        const std::string_view value = records.substr(equals + 1, size_t(length) - equals - 2);
        if (key == "path" || key == "GNU.sparse.name") overrides.name = value;
        if (key == "linkpath") overrides.link = value;
        if (key == "size") overrides.size = parse_number(value, 10);
        if (key.rfind("GNU.sparse.", 0) == 0) overrides.is_sparse = true;
        records.remove_prefix(size_t(length));
    }
}

TarMember::Kind kind_of(char type, const std::string& name) {
    switch (type) {
        case '\0':
        case '0':
        case '7':
            return !name.empty() && name.back() == '/' ? TarMember::folder : TarMember::file;
        case '1':
            return TarMember::hard_link;
        case '2':
            return TarMember::symbolic_link;
        case '5':
            return TarMember::folder;
        case 'S':
            return TarMember::sparse_file;
        default:
            return TarMember::other;
    }
}

std::string name_of(const Header& header) {
    // GNU tar has another magic word, and keeps other things where ustar has the prefix.
    const std::string_view prefix = text_of(header.magic) == "ustar" ? text_of(header.prefix) : "";
    return std::string(prefix) + (prefix.empty() ? "" : "/") + std::string(text_of(header.name));
}

bool has_ending(std::string_view name, const std::vector<std::string>& endings) {
    auto is_same = [](char wanted, char found) {
        return wanted == (found >= 'A' && found <= 'Z' ? found + 32 : found);
    };
    return std::any_of(endings.begin(), endings.end(), [&](const std::string& ending) {
        return ending.size() <= name.size() && std::equal(ending.rbegin(), ending.rend(), name.rbegin(), is_same);
    });
}

int64_t padded(int64_t size) { return (size + kBlock - 1) / kBlock * kBlock; }

void require_bytes(const FileWindow& window, int64_t offset, int64_t size, const std::string& what) {
    if (size > window.file_size() - offset) throw Damage("the file is cut off: it ends inside " + what);
}

// An old GNU sparse file's map may go on in further blocks, each of which says whether another follows.
int64_t skip_sparse_map(FileWindow& window, int64_t header_offset) {
    int64_t offset = header_offset;
    for (size_t flag = 482; window.bytes_at(offset, kTarBlock)[flag]; flag = 504) {
        offset += kBlock;
        require_bytes(window, offset, kBlock, "a header");
    }
    return offset + kBlock;
}

// Reads the headers of the member at `offset`, and returns the offset after its content.
int64_t read_member(FileWindow& window, int64_t offset, TarMember& member) {
    Overrides overrides;
    member.offset = offset;
    for (;;) {
        require_bytes(window, offset, kBlock, "a header");
        Header header;
        std::memcpy(&header, window.bytes_at(offset, kTarBlock), kTarBlock);
        const uint8_t* header_bytes = reinterpret_cast<const uint8_t*>(&header);
        const int64_t stated_size = number_of(header.size);
        if (!is_tar_header(header_bytes) || stated_size < 0) throw Damage("a header is damaged");
        member.checksum = crc32c(header_bytes, kTarBlock, member.checksum);

        if (std::string_view("xXLK").find(header.type) != std::string_view::npos) {
            if (offset - member.offset + stated_size > kMostTarContent) throw Damage("a header is longer than 1 MiB");
            offset += kBlock;
            require_bytes(window, offset, padded(stated_size), "a header");
            const uint8_t* bytes = window.bytes_at(offset, size_t(padded(stated_size)));
            member.checksum = crc32c(bytes, size_t(padded(stated_size)), member.checksum);
            const std::string_view text(reinterpret_cast<const char*>(bytes), size_t(stated_size));
            if (header.type == 'L') {
                overrides.name = up_to_zero(text);
            } else if (header.type == 'K') {
                overrides.link = up_to_zero(text);
            } else {
                read_pax_records(text, overrides);
            }
            offset += padded(stated_size);
            continue;
        }

        member.name = overrides.name.value_or(name_of(header));
        member.kind = overrides.is_sparse ? TarMember::sparse_file : kind_of(header.type, member.name);
        member.lead = uint32_t(offset + kBlock - member.offset);
        const bool has_content = header.type < '1' || header.type > '6';
        member.size = has_content ? overrides.size.value_or(stated_size) : 0;
        if (member.size < 0) throw Damage("a PAX header is damaged");
        if (member.kind == TarMember::hard_link || member.kind == TarMember::symbolic_link)
            member.content = overrides.link.value_or(std::string(text_of(header.link)));
        offset = header.type == 'S' ? skip_sparse_map(window, offset) : offset + kBlock;
        require_bytes(window, offset, member.size, "the member that starts here");
        return offset + padded(member.size);
    }
}

bool is_all_zeros(FileWindow& window, int64_t offset) {
    const size_t size = size_t(std::min(kBlock, window.file_size() - offset));
    const uint8_t* bytes = window.bytes_at(offset, size);
    return std::all_of(bytes, bytes + size, [](uint8_t byte) { return byte == 0; });
}

}  // namespace

bool is_tar_header(const uint8_t* block) {
    // The checksum's own field counts as spaces. Some old programs added the bytes as signed numbers.
    Header header;
    std::memcpy(&header, block, kTarBlock);
    const int64_t stated = number_of(header.checksum);
    std::memset(header.checksum, ' ', sizeof header.checksum);
    const uint8_t* bytes = reinterpret_cast<const uint8_t*>(&header);
    int32_t unsigned_sum = 0;
    int32_t signed_sum = 0;
    for (size_t place = 0; place < kTarBlock; ++place) {
        unsigned_sum += bytes[place];
        signed_sum += int8_t(bytes[place]);
    }
    return stated > 0 && (stated == unsigned_sum || stated == signed_sum);
}

TarWalk walk_tar(FileWindow& window, int64_t offset, size_t limit, const std::vector<std::string>& wanted_endings) {
    TarWalk walk;
    walk.next_offset = offset;
    size_t bytes_held = 0;
    try {
        for (size_t step = 0; step < limit && walk.next_offset < window.file_size() && bytes_held < kMostBytesInWalk;
             ++step) {
            if (is_all_zeros(window, walk.next_offset)) {
                walk.next_offset += kBlock;
                walk.is_after_end = true;
                continue;
            }
            TarMember member;
            const int64_t next_offset = read_member(window, walk.next_offset, member);
            const bool is_wanted = member.kind == TarMember::file && member.size > 0 &&
                                   member.size <= kMostTarContent && has_ending(member.name, wanted_endings);
            if (is_wanted) {
                const uint8_t* bytes = window.bytes_at(member.offset + member.lead, size_t(member.size));
                member.content.assign(reinterpret_cast<const char*>(bytes), size_t(member.size));
            }
            bytes_held += member.name.size() + member.content.size();
            walk.members.push_back(std::move(member));
            walk.next_offset = next_offset;
            walk.is_after_end = false;
        }
    } catch (const Damage&) {
        if (walk.next_offset == offset) throw;
    }
    return walk;
}

}  // namespace recio
