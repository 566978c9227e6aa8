// Fuzzes the RecordIO readers and the .idx parser. The input is taken for each kind of file.
//
// Besides staying in bounds: a scan, a peek and a read by position agree about every record.
#include <algorithm>
#include <cstring>

#include "fuzz/fuzz.hpp"
#include "sources/idx.hpp"
#include "sources/survey.hpp"

namespace recio {
namespace {

// `claimed_size` is larger for a file that was cut after it was opened.
Surveyor surveyor_of(Bytes file, size_t claimed_size) {
    auto fetch = [file](int64_t offset, uint8_t* out, size_t size) {
        const size_t start = std::min(size_t(offset), file.size), count = std::min(size, file.size - start);
        return std::copy_n(file.data + start, count, out) - out;
    };
    return {fetch, int64_t(claimed_size), 0};
}

void check_record(Bytes file, Surveyor& surveyor, int64_t offset) {
    const Survey row = surveyor.peek(&offset, 1);
    if (offset >= int64_t(file.size)) return REQUIRE(!row.sizes[0]);
    std::vector<uint8_t> buffer;
    Bytes payload;
    const Location where{
        reinterpret_cast<int64_t>(file.data) + offset, 0, uint32_t(file.size - offset), 0, kInMemory, kInMemory};
    const Fault fault = read_record(where, buffer, payload);
    if (!row.sizes[0]) return;
    REQUIRE(!fault);
    uint32_t size;
    const Bytes again = surveyor.read(offset, size);
    REQUIRE(size == row.sizes[0] &&
            std::equal(payload.data, payload.data + payload.size, again.data, again.data + again.size));
    ImageRecord record{};
    split_payload(payload, record);
    REQUIRE(record.label_count == row.label_counts[0] && record.image.size == row.image_sizes[0]);
    REQUIRE(!record.label_count || !std::memcmp(record.labels, row.labels.data(), 4 * row.labels.size()));
}

void fuzz_rec(Bytes file) {
    Dice dice(file);
    Surveyor surveyor = surveyor_of(file, file.size);
    for (int i = 0; i < 4; ++i) check_record(file, surveyor, dice.below(file.size / 4 + 2) * 4);
    for (const size_t claimed_size : {file.size, file.size + dice.below(1 << 16)}) {
        Survey survey;
        try {
            survey = surveyor_of(file, claimed_size).scan(0, 1 + dice.below(64));
        } catch (const Damage&) {
        }
        if (claimed_size != file.size) continue;
        REQUIRE(surveyor.peek(survey.offsets.data(), survey.offsets.size()).sizes == survey.sizes);
        for (const int64_t offset : survey.offsets) check_record(file, surveyor, offset);
    }
}

void fuzz_idx(std::string_view text) {
    const IdxLines lines = parse_idx(text, true);
    REQUIRE(lines.stop <= text.size() && lines.keys.size() == lines.offsets.size());
    REQUIRE(std::all_of(lines.offsets.begin(), lines.offsets.end(), [](int64_t offset) { return offset >= 0; }));
    const IdxLines before = parse_idx(text.substr(0, lines.stop), false);
    REQUIRE(before.stop == lines.stop && before.offsets == lines.offsets);
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz_rec({data, size});
    recio::fuzz_idx({reinterpret_cast<const char*>(data), size});
    return 0;
}
