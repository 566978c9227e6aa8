#include "sources/idx.hpp"

#include <charconv>

namespace recio {
namespace {

std::string_view trim(std::string_view text) {
    auto filler = [](char c) { return c == ' ' || c == '\t' || c == '"'; };
    while (!text.empty() && filler(text.front())) text.remove_prefix(1);
    while (!text.empty() && filler(text.back())) text.remove_suffix(1);
    return text;
}

bool parse_line(std::string_view line, std::string_view& key, int64_t& offset) {
    for (const char separator : {'\t', ';', ',', ' '}) {
        const size_t cut = line.find(separator);
        if (cut == line.npos) continue;
        key = trim(line.substr(0, cut));
        const std::string_view rest = trim(line.substr(cut + 1)), digits = trim(rest.substr(0, rest.find(separator)));
        const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), offset);
        return error == std::errc() && end == digits.data() + digits.size() && offset >= 0;
    }
    return false;
}

}  // namespace

IdxLines parse_idx(std::string_view text, bool with_keys) {
    IdxLines lines;
    for (size_t start = 0, end; start < text.size(); start = end + 1) {
        for (end = start; end < text.size() && text[end] != '\n' && text[end] != '\r';) ++end;
        const std::string_view line = trim(text.substr(start, end - start));
        std::string_view key;
        int64_t offset;
        if (parse_line(line, key, offset)) {
            lines.offsets.push_back(offset);
            if (with_keys) lines.keys.push_back(key);
        } else if (line.find_first_not_of(" \t,;\"") != line.npos) {
            lines.stop = start;
            return lines;
        }
    }
    lines.stop = text.size();
    return lines;
}

}  // namespace recio
