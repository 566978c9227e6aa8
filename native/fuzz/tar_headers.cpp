// Fuzzes the walk over a tar file's headers. The input is a tar file, which is also tried with its checksums repaired.
//
// Nothing may go out of bounds. The members lie in order inside the file, and do not depend on how the walk is split
// up or where the file is. A file that is cut off gives the members before the cut. A reader gets each member's
// bytes from its extent, and refuses them once a byte of its headers has changed.
#include <cctype>
#include <cstring>
#include <numeric>
#include <tuple>

#include "fuzz/input_file.hpp"
#include "sources/sample_reader.hpp"
#include "sources/tar.hpp"

namespace recio {
namespace {

constexpr size_t kChecksumOffset = 148;
constexpr size_t kChecksumSize = 8;
constexpr size_t kMagicOffset = 257;
constexpr size_t kManyMembers = 4096;

struct Listing {
    std::vector<TarMember> members;
    std::string damage;
    bool has_end_marker = false;
};

// Walks the whole file, `step` members at a time, as recio/sources/tar/_members.py does.
Listing list_members(FileWindow&& window, size_t step) {
    Listing listing;
    try {
        for (int64_t offset = 0; offset < window.file_size();) {
            const TarWalk walk = walk_tar(window, offset, step, {".cls"});
            REQUIRE(walk.next_offset > offset && walk.members.size() <= step);
            listing.members.insert(listing.members.end(), walk.members.begin(), walk.members.end());
            listing.has_end_marker = walk.is_after_end;
            offset = walk.next_offset;
        }
    } catch (const Damage& damage) {
        listing.damage = damage.what();
    }
    return listing;
}

auto fields_of(const TarMember& member) {
    return std::tie(member.kind, member.name, member.offset, member.lead, member.checksum, member.size, member.content);
}

bool starts_with(const Listing& listing, const Listing& start) {
    if (listing.members.size() < start.members.size()) return false;
    for (size_t row = 0; row < start.members.size(); ++row)
        if (fields_of(listing.members[row]) != fields_of(start.members[row])) return false;
    return true;
}

bool is_label_name(std::string name) {
    for (char& letter : name) letter = char(std::tolower(uint8_t(letter)));
    return name.size() >= 4 && name.substr(name.size() - 4) == ".cls";
}

void check_file_member(Bytes archive, const TarMember& member, Dice& dice) {
    const Bytes content{archive.data + member.offset + member.lead, size_t(member.size)};
    const bool is_wanted = is_label_name(member.name) && member.size <= kMostTarContent;
    const Bytes returned{reinterpret_cast<const uint8_t*>(member.content.data()), member.content.size()};
    REQUIRE(are_equal(returned, is_wanted ? content : Bytes{}));

    Buffer stored(archive.data + member.offset, content.data + content.size);
    Location location;
    location.image.offset = reinterpret_cast<int64_t>(stored.data());
    location.image.size = uint32_t(stored.size());
    location.image.lead = member.lead;
    location.image.checksum = member.checksum;
    SampleReader reader;
    StoredSample sample;
    REQUIRE(!reader.open(FileTable(), location));
    REQUIRE(!reader.read(sample) && are_equal(sample.image, content));

    const size_t place = dice.below(member.lead);
    stored[place] ^= uint8_t(1 + dice.below(255));
    REQUIRE(reader.read(sample).kind == Fault::changed);
    REQUIRE(!reader.read_start(dice.below(64), sample));
}

void check_members(Bytes archive, const Listing& listing, Dice& dice) {
    int64_t end = 0;
    for (const TarMember& member : listing.members) {
        REQUIRE(member.offset >= end && member.offset % kTarBlock == 0);
        REQUIRE(member.lead > 0 && member.lead % kTarBlock == 0 && member.size >= 0);
        end = member.offset + member.lead + member.size;
        REQUIRE(end <= int64_t(archive.size));
        REQUIRE(is_tar_header(archive.data + member.offset));
        REQUIRE(member.checksum == crc32c(archive.data + member.offset, member.lead));
        if (member.kind == TarMember::file) check_file_member(archive, member, dice);
    }
}

void fuzz(Bytes archive) {
    Dice dice(archive);
    const InputFile file(archive);
    const Listing listing = list_members(file.window(false), kManyMembers);
    check_members(archive, listing, dice);

    const size_t step = 1 + dice.below(3);
    const Listing in_steps = list_members(file.window(dice.toss()), step);
    REQUIRE(starts_with(listing, in_steps) && starts_with(in_steps, listing));
    REQUIRE(in_steps.damage == listing.damage && in_steps.has_end_marker == listing.has_end_marker);

    const InputFile cut_file({archive.data, size_t(dice.below(archive.size + 1))});
    const Listing before_cut = list_members(cut_file.window(dice.toss()), kManyMembers);
    REQUIRE(starts_with(listing, before_cut));
    check_members(cut_file.bytes(), before_cut, dice);

    const size_t lost_bytes = archive.size - cut_file.bytes().size;
    const Listing cut_while_open = list_members(cut_file.window(dice.toss(), lost_bytes), kManyMembers);
    REQUIRE(starts_with(listing, cut_while_open) && starts_with(cut_while_open, before_cut));
}

// Nearly every change to a header breaks its checksum, and would otherwise never reach the code behind that check.
Buffer with_checksums(Bytes input) {
    Buffer archive(input.data, input.data + input.size);
    for (size_t offset = 0; offset + kTarBlock <= archive.size(); offset += kTarBlock) {
        uint8_t* block = &archive[offset];
        if (std::memcmp(block + kMagicOffset, "ustar", 5) != 0) continue;
        std::memset(block + kChecksumOffset, ' ', kChecksumSize);
        const unsigned sum = std::accumulate(block, block + kTarBlock, 0u);
        std::snprintf(reinterpret_cast<char*>(block + kChecksumOffset), kChecksumSize, "%06o", sum);
    }
    return archive;
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz({data, size});
    recio::fuzz(recio::bytes_of(recio::with_checksums({data, size})));
    return 0;
}
