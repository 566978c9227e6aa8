// Parsing the text of an .idx file: `key SEPARATOR offset` on each line.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace recio {

struct IdxLines {
    std::vector<int64_t> offsets;
    std::vector<std::string_view> keys;  // filled on request
    size_t stop = 0;                     // where the first line that cannot be parsed starts, or the text's size
};

// A line's separator is a tab if it has one, else a semicolon, a comma or spaces. Blank lines, further
// columns, and spaces or quotes around a field are passed over. Lines end in LF, CRLF or CR.
IdxLines parse_idx(std::string_view text, bool with_keys);

}  // namespace recio
