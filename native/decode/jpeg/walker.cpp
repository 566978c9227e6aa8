#include "decode/jpeg/walker.hpp"

#include <algorithm>

#include "storage/crc32c.hpp"

namespace recio {
namespace {

// The scan, one stretch between markers at a time.
class Stretches {
public:
    Stretches(const SimdOps& simd, Bytes scan, uint8_t* stream) : simd_(simd), scan_(scan), stream_(stream) { open(0); }

    uint32_t bit_length() const { return uint32_t(stretch_.written * 8); }

    // Moves past the next marker if it is the restart marker that is due.
    bool restart() {
        if (marker(start_ + stretch_.consumed) != 0xD0 + (restarts_++ & 7)) return false;
        open(start_ + stretch_.consumed + 2);
        return true;
    }

    bool ends_image() const {
        size_t at = start_ + stretch_.consumed;
        while (marker(at) == 0xFF) ++at;
        return marker(at) == 0xD9 && at <= kMaxScanBytes;
    }

    // A position in this stretch as a position in the scan. Positions must not decrease.
    uint32_t stored_position(uint32_t position) {
        for (; next_ff_ < position >> 3; ++stuffed_) next_ff_ = find_ff(next_ff_ + 1);
        return uint32_t(start_ + stuffed_) * 8 + position;
    }

private:
    int marker(size_t at) const { return at + 1 < scan_.size && scan_.data[at] == 0xFF ? scan_.data[at + 1] : -1; }

    size_t find_ff(size_t from) const {
        const void* found = std::memchr(stream_ + from, 0xFF, stretch_.written - from);
        return found ? size_t(static_cast<const uint8_t*>(found) - stream_) : stretch_.written;
    }

    void open(size_t start) {
        start_ = start;
        stuffed_ = 0;
        stretch_ = simd_.unstuff(scan_.data + start, scan_.size - start, scan_.size - start, stream_);
        next_ff_ = find_ff(0);
    }

    const SimdOps& simd_;
    Bytes scan_;
    uint8_t* stream_;
    Unstuffed stretch_{};
    size_t start_ = 0, next_ff_ = 0, stuffed_ = 0;
    int restarts_ = 0;
};

}  // namespace

void Walker::load_tables(const HuffmanSet& set) {
    constexpr int kBits = WalkTables::kBits, kSize = 1 << kBits, kEnd = WalkTables::kEndOfBlock;
    if (!tables_) tables_ = std::make_unique<WalkTables>();
    if (same_tables(set, tables_->set)) return;
    std::memcpy(&tables_->set, &set, used_size(set));
    scouts_have_tables_ = false;
    for (int t = 0; t < set.count; ++t) {
        const HuffmanTable& table = set.tables[t];
        const bool dc = t < set.dc_count;
        uint16_t* single = tables_->single[t];
        uint8_t code_length[kSize];
        int at = 0;
        for (int length = 1, value = 0; length <= kBits; ++length) {
            for (const int span = kSize >> length; uint32_t(at) << (16 - kBits) < table.limit[length]; at += span) {
                const Symbol symbol = read_symbol(table.values[value++], dc);
                const int passed = dc ? symbol.size : symbol.ends_block ? kEnd : symbol.advance;
                std::fill_n(single + at, span, uint16_t((length + symbol.size) | passed << 8));
                std::fill_n(code_length + at, span, uint8_t(length));
            }
        }
        std::fill(single + at, single + kSize, uint16_t(0));
        std::fill(code_length + at, code_length + kSize, uint8_t(kBits));
        for (int i = 0; !dc && i < kSize; ++i) {
            const int used = single[i] & 63, next = (i << lesser(used, kBits)) & (kSize - 1);
            const bool two = (used > 0) & (single[i] >> 8 != kEnd) & (used + code_length[next] <= kBits);
            tables_->pair[t][i] = uint16_t(single[i] + (two ? single[next] : 0));
        }
    }
}

uint32_t Walker::explore(const Frame& frame, uint32_t position, uint32_t bits) {
    if (!scouts_have_tables_) scouts_.load_tables(*tables_);
    scouts_have_tables_ = true;
    scouts_.load_layout(frame);
    return scouts_.explore(stream_.data(), position, bits);
}

bool Walker::advance(const Frame& frame, uint32_t end, int count, uint32_t& position, int* dc) {
    const int blocks = count * (frame.h * frame.v + frame.components - 1);
    const uint32_t* starts = scouts_.follow(position, blocks);
    if (!starts) return simd_.walk(*tables_, frame, stream_.data(), end, count, position, dc);
    position = starts[blocks];
    return position <= end && simd_.retrace(*tables_, frame, stream_.data(), starts, count, dc);
}

const SeekPoint* Walker::walk(const JpegHeader& header, Bytes scan, int rows) {
    const Frame& frame = header.frame;
    scan.size = std::min<size_t>(scan.size, kMaxScanBytes + 2);
    if (size_t(frame.mcus_x) * frame.mcus_y > 4 * scan.size) return nullptr;  // a block takes two bits or more
    load_tables(header.huffman);
    uint8_t* stream = stream_.reserve(scan.size + Scouts::kOverrun);
    SeekPoint* const points = points_.reserve(size_t(frame.segments_x) * rows + 1);
    Stretches stretches(simd_, scan, stream);

    SeekPoint* point = points;
    uint32_t position = 0, explored = 0;
    scouts_.forget();
    int dc[3] = {}, remaining = frame.mcus_x * frame.mcus_y;
    int until_restart = frame.restart_interval ? frame.restart_interval : remaining;
    for (int row = 0; row < rows; ++row) {
        for (int x = 0; x < frame.mcus_x; x += frame.segment_mcus) {
            *point++ = make_point(stretches.stored_position(position), dc);
            for (int left = lesser(frame.segment_mcus, frame.mcus_x - x); left;) {
                const int count = lesser(left, until_restart);
                const uint32_t end = stretches.bit_length();
                if (position >= explored && Scouts::worthwhile(end - position)) {
                    const int ahead = lesser(until_restart, remaining),
                              wanted = lesser(ahead, (rows - row) * frame.mcus_x - x);
                    const uint32_t bits = uint32_t(uint64_t(end - position) * wanted / ahead);
                    if (Scouts::worthwhile(bits)) explored = explore(frame, position, bits);
                }
                if (!advance(frame, end, count, position, dc)) return nullptr;
                left -= count, until_restart -= count, remaining -= count;
                if (until_restart || !remaining) continue;
                if (stretches.bit_length() - position >= 8 || !stretches.restart()) return nullptr;
                position = explored = 0, dc[0] = dc[1] = dc[2] = 0;
                scouts_.forget();
                until_restart = frame.restart_interval;
            }
        }
    }
    *point = make_point(stretches.stored_position(position), dc);
    for (; remaining > until_restart; remaining -= until_restart, until_restart = frame.restart_interval)
        if (!stretches.restart()) return nullptr;
    return stretches.ends_image() ? points : nullptr;
}

void append_seek_entry(Walker& walker, Bytes payload, std::vector<uint8_t>& out) {
    SeekEntry entry{0, crc32c(payload.data, payload.size), uint32_t(payload.size), 0, 0, 0};
    ImageRecord record;
    JpegHeader header;
    const SeekPoint* points = nullptr;
    if (!split_payload(payload, record) && parse_header(record.image, header))
        points = walker.walk(header, scan_of(record.image, header), header.frame.mcus_y);
    if (points) {
        entry.scan_offset = uint32_t(scan_of(record.image, header).data - payload.data);
        entry.head_crc = crc32c(payload.data, entry.scan_offset);
        entry.segment_mcus = uint32_t(header.frame.segment_mcus);
    }
    const size_t start = out.size(), point_bytes = points ? point_count(header.frame) * sizeof(SeekPoint) : 0;
    out.resize(start + sizeof entry + point_bytes);
    std::memcpy(&out[start], &entry, sizeof entry);
    if (points) std::memcpy(&out[start + sizeof entry], points, point_bytes);
    entry.entry_crc = crc32c(&out[start + 4], out.size() - start - 4);
    std::memcpy(&out[start], &entry.entry_crc, 4);
}

}  // namespace recio
