// Fuzzes the RecordIO readers and the .idx parser. The input is taken for each kind of file.
//
// Nothing may go out of bounds. A scan, a peek, a whole read and a read in parts must agree about every record.
#include "fuzz/input_file.hpp"
#include "sources/idx.hpp"
#include "sources/sample_reader.hpp"
#include "sources/survey.hpp"

namespace recio {
namespace {

Bytes label_bytes(const StoredSample& sample) { return {sample.label.bytes, sample.label.byte_count()}; }

// Reads as a worker does for the GPU: the start of the image, and then a later part. `whole` is null if the record
// cannot be read whole.
void check_read_in_parts(const FileTable& files, const Location& location, const StoredSample* whole, Dice& dice) {
    SampleReader reader;
    REQUIRE(!reader.open(files, location));
    const size_t wanted = dice.below(256);
    StoredSample start;
    if (!reader.read_start(wanted, start)) {
        REQUIRE(!whole || whole->image_offset < 0);
        return;
    }
    REQUIRE(whole && start.image_size == whole->image.size && start.image_offset == whole->image_offset);
    REQUIRE(start.id == whole->id && are_equal(label_bytes(start), label_bytes(*whole)));
    REQUIRE(start.image.size >= std::min(wanted, start.image_size) && start.image.size <= start.image_size);
    REQUIRE(are_equal(start.image, {whole->image.data, start.image.size}));

    const size_t begin = dice.below(start.image_size + 1);
    Buffer part(dice.below(start.image_size - begin + 1));
    REQUIRE(reader.read_part(start, begin, part.size(), part.data()));
    REQUIRE(are_equal(bytes_of(part), {whole->image.data + begin, part.size()}));
}

void check_record(const InputFile& file, Surveyor& surveyor, int64_t offset, Dice& dice) {
    const Survey row = surveyor.peek(&offset, 1);
    const int64_t bytes_left = int64_t(file.bytes().size) - offset;
    if (bytes_left <= 0) {
        REQUIRE(!row.sizes[0]);
        return;
    }

    FileTable files;
    Location location;
    location.image.file = files.add_open(file.descriptor());
    location.image.offset = offset;
    location.image.size = uint32_t(bytes_left);
    location.image.packing = Packing::record;
    SampleReader reader;
    REQUIRE(!reader.open(files, location));
    StoredSample sample;
    const Fault fault = reader.read(sample);
    check_read_in_parts(files, location, fault ? nullptr : &sample, dice);
    // A reader forgives missing padding at the end of the file, so it may take a record that a survey refuses.
    if (!row.sizes[0]) return;

    Buffer buffer;
    uint32_t size = 0;
    const Bytes payload = surveyor.read(offset, buffer, size);
    REQUIRE(size == row.sizes[0]);
    if (!row.label_counts[0]) {
        REQUIRE(fault.kind == Fault::decode);
        return;
    }
    REQUIRE(!fault);
    REQUIRE(are_equal(payload, {sample.image.data - sample.record_header, sample.record_header + sample.image.size}));
    REQUIRE(sample.id == row.ids[0] && sample.image.size == row.image_bytes[0]);
    const Bytes surveyed_labels{reinterpret_cast<const uint8_t*>(row.labels.data()), row.labels.size() * sizeof(float)};
    REQUIRE(sample.label.count == row.label_counts[0] && are_equal(label_bytes(sample), surveyed_labels));
}

// Returns no rows if the first record is damaged.
Survey scan_from_start(FileWindow&& window, size_t limit) {
    try {
        return Surveyor(window).scan(0, limit);
    } catch (const Damage&) {
        return {};
    }
}

void fuzz_rec(Bytes input) {
    Dice dice(input);
    const InputFile file(input);
    FileWindow window = file.window(dice.toss());
    Surveyor surveyor(window);
    for (int attempt = 0; attempt < 4; ++attempt) {
        const int64_t aligned_offset = 4 * dice.below(input.size / 4 + 2);
        check_record(file, surveyor, aligned_offset, dice);
    }

    const size_t limit = 1 + dice.below(64);
    const Survey survey = scan_from_start(file.window(dice.toss()), limit);
    REQUIRE(surveyor.peek(survey.offsets.data(), survey.offsets.size()).sizes == survey.sizes);
    for (const int64_t offset : survey.offsets) check_record(file, surveyor, offset, dice);

    const size_t lost_bytes = dice.below(1 << 16);
    const Survey after_cut = scan_from_start(file.window(dice.toss(), lost_bytes), limit);
    REQUIRE(after_cut.sizes.size() >= survey.sizes.size());
    REQUIRE(std::equal(survey.sizes.begin(), survey.sizes.end(), after_cut.sizes.begin()));
}

void fuzz_idx(std::string_view text) {
    const IdxLines lines = parse_idx(text, true);
    REQUIRE(lines.stop <= text.size() && lines.keys.size() == lines.offsets.size());
    for (const int64_t offset : lines.offsets) REQUIRE(offset >= 0);
    const IdxLines before_stop = parse_idx(text.substr(0, lines.stop), false);
    REQUIRE(before_stop.stop == lines.stop && before_stop.offsets == lines.offsets);
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz_rec({data, size});
    recio::fuzz_idx({reinterpret_cast<const char*>(data), size});
    return 0;
}
