#include "decode/jpeg/walker.hpp"

#include <algorithm>

#include "storage/crc32c.hpp"

namespace recio {
namespace {

// Unstuffs a scan into `stream`, one stretch at a time. A stretch reaches from one marker to the next.
class Stretches {
public:
    Stretches(const SimdOps& simd, Bytes scan, uint8_t* stream) : simd_(simd), scan_(scan), stream_(stream) { open(0); }

    uint32_t bit_length() const { return uint32_t(stretch_.written * 8); }

    // Opens the next stretch. Returns false unless the restart marker that is due comes before it.
    bool restart() {
        const size_t end = start_ + stretch_.consumed;
        if (marker_at(end) != kFirstRestart + (restarts_ & 7)) return false;
        ++restarts_;
        open(end + 2);
        return true;
    }

    // Whether an end-of-image marker follows this stretch, at a place that a seek point can name.
    bool ends_image() const {
        size_t at = start_ + stretch_.consumed;
        while (marker_at(at) == kFillByte) ++at;
        return marker_at(at) == kEndOfImage && at <= kMaxScanBytes;
    }

    // Converts a bit position in this stretch to one in the scan as it is stored. Positions must not decrease.
    uint32_t stored_position(uint32_t position) {
        while (next_ff_ < position >> 3) {
            next_ff_ = find_ff(next_ff_ + 1);
            ++stuffed_bytes_;
        }
        return uint32_t(start_ + stuffed_bytes_) * 8 + position;
    }

private:
    // Returns -1 if no marker starts there.
    int marker_at(size_t at) const { return at + 1 < scan_.size && scan_.data[at] == 0xFF ? scan_.data[at + 1] : -1; }

    size_t find_ff(size_t from) const {
        const void* found = std::memchr(stream_ + from, 0xFF, stretch_.written - from);
        return found ? size_t(static_cast<const uint8_t*>(found) - stream_) : stretch_.written;
    }

    void open(size_t start) {
        start_ = start;
        stuffed_bytes_ = 0;
        stretch_ = simd_.unstuff(scan_.data + start, scan_.size - start, scan_.size - start, stream_);
        next_ff_ = find_ff(0);
    }

    const SimdOps& simd_;
    Bytes scan_;
    uint8_t* stream_;
    Unstuffed stretch_{};
    size_t start_ = 0;          // of this stretch, in the scan
    size_t next_ff_ = 0;        // the first 0xFF of `stream_` whose stuffed zero has not been counted
    size_t stuffed_bytes_ = 0;  // how many have been
    int restarts_ = 0;
};

constexpr int kBits = WalkTables::kBits;
constexpr int kEntries = 1 << kBits;

// Fills the hops of single symbols, and notes the length of each one's code without its value.
void load_single_hops(const HuffmanTable& table, bool is_dc, uint16_t* hops, uint8_t* code_lengths) {
    const uint8_t* next_value = table.values;
    int entry = 0;
    for (int length = 1; length <= kBits; ++length) {
        const int span = kEntries >> length;
        for (; uint32_t(entry) << (16 - kBits) < table.limit[length]; entry += span) {
            const Symbol symbol = read_symbol(*next_value++, is_dc);
            std::fill_n(hops + entry, span, uint16_t(make_hop(length, symbol, is_dc)));
            std::fill_n(code_lengths + entry, span, uint8_t(length));
        }
    }
    std::fill(hops + entry, hops + kEntries, uint16_t(0));
    std::fill(code_lengths + entry, code_lengths + kEntries, uint8_t(kBits));
}

// Adds the next symbol's hop to each hop that leaves all of that symbol's code within the entry's bits.
void load_pair_hops(const uint16_t* single, const uint8_t* code_lengths, uint16_t* pair) {
    for (int entry = 0; entry < kEntries; ++entry) {
        const int used = hop_bits(single[entry]);
        const int next = (entry << lesser(used, kBits)) & (kEntries - 1);
        const bool goes_on = (used > 0) & (hop_advance(single[entry]) != WalkTables::kEndOfBlock);
        const bool has_second = goes_on & (used + code_lengths[next] <= kBits);
        pair[entry] = uint16_t(single[entry] + (has_second ? single[next] : 0));
    }
}

}  // namespace

void Walker::load_tables(const HuffmanSet& set) {
    if (!tables_) tables_ = std::make_unique<WalkTables>();
    if (same_tables(set, tables_->set)) return;
    std::memcpy(&tables_->set, &set, used_size(set));
    scouts_have_tables_ = false;
    for (int table = 0; table < set.count; ++table) {
        const bool is_dc = table < set.dc_count;
        uint8_t code_lengths[kEntries];
        load_single_hops(set.tables[table], is_dc, tables_->single[table], code_lengths);
        if (!is_dc) load_pair_hops(tables_->single[table], code_lengths, tables_->pair[table]);
    }
}

uint32_t Walker::explore(const Frame& frame, uint32_t position, uint32_t bits) {
    if (!scouts_have_tables_) scouts_.load_tables(*tables_);
    scouts_have_tables_ = true;
    scouts_.load_layout(frame);
    return scouts_.explore(stream_.data(), position, bits);
}

bool Walker::advance(const Frame& frame, uint32_t end, int count, uint32_t& position, int* dc) {
    const int blocks = count * blocks_per_mcu(frame);
    const uint32_t* starts = scouts_.follow(position, blocks);
    if (!starts) return simd_.walk(*tables_, frame, stream_.data(), end, count, position, dc);
    position = starts[blocks];
    return position <= end && simd_.retrace(*tables_, frame, stream_.data(), starts, count, dc);
}

const SeekPoint* Walker::walk(const JpegHeader& header, Bytes scan, int rows) {
    const Frame& frame = header.frame;
    scan.size = std::min<size_t>(scan.size, kMaxScanBytes + 2);
    if (size_t(frame.mcus_x) * frame.mcus_y > 4 * scan.size) return nullptr;  // A block takes two bits or more.
    load_tables(header.huffman);
    uint8_t* stream = stream_.reserve(scan.size + Scouts::kOverrun);
    SeekPoint* const points = points_.reserve(size_t(frame.segments_x) * rows + 1);
    Stretches stretches(simd_, scan, stream);

    SeekPoint* next_point = points;
    uint32_t position = 0;  // in bits, within the current stretch
    uint32_t explored = 0;  // where the scouts' trails end
    scouts_.forget();
    int dc[3] = {};
    // These count the MCUs that are still to come.
    int left_in_image = frame.mcus_x * frame.mcus_y;
    int until_restart = frame.restart_interval ? frame.restart_interval : left_in_image;
    for (int row = 0; row < rows; ++row) {
        for (int x = 0; x < frame.mcus_x; x += frame.segment_mcus) {
            *next_point++ = make_point(stretches.stored_position(position), dc);
            int left_in_segment = lesser(frame.segment_mcus, frame.mcus_x - x);
            while (left_in_segment) {
                const uint32_t end = stretches.bit_length();
                if (position >= explored && Scouts::worthwhile(end - position)) {
                    // Guess how much of the stretch the wanted rows take.
                    const int left_in_stretch = lesser(until_restart, left_in_image);
                    const int wanted = lesser(left_in_stretch, (rows - row) * frame.mcus_x - x);
                    const uint32_t bits = uint32_t(uint64_t(end - position) * wanted / left_in_stretch);
                    if (Scouts::worthwhile(bits)) explored = explore(frame, position, bits);
                }

                const int count = lesser(left_in_segment, until_restart);
                if (!advance(frame, end, count, position, dc)) return nullptr;
                left_in_segment -= count;
                until_restart -= count;
                left_in_image -= count;
                if (until_restart || !left_in_image) continue;

                // A restart marker is due, after less than a byte of padding.
                if (stretches.bit_length() - position >= 8 || !stretches.restart()) return nullptr;
                position = 0;
                explored = 0;
                std::fill_n(dc, 3, 0);
                scouts_.forget();
                until_restart = frame.restart_interval;
            }
        }
    }
    *next_point = make_point(stretches.stored_position(position), dc);

    // The rest of the scan is not walked, but it must have its markers.
    while (left_in_image > until_restart) {
        if (!stretches.restart()) return nullptr;
        left_in_image -= until_restart;
        until_restart = frame.restart_interval;
    }
    return stretches.ends_image() ? points : nullptr;
}

}  // namespace recio
