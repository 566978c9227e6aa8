#include "decode/jpeg/scouts.hpp"

#include <algorithm>

namespace recio {
namespace {

constexpr int kBits = WalkTables::kBits;
constexpr int kBlocks = ScoutLanes::kBlocks;
constexpr int kStride = ScoutLanes::kStride;

// A scout's index is kStride * (the DC codes that it has read) + (the coefficients that this block has).
// So the index at which one block is full is also where the next block's DC code is due.
constexpr int kAtDc = 64;
constexpr int kPastDc = kStride - kAtDc + 1;  // what a DC code adds to the index

// The tables for single symbols come first, then those for pairs, and then the trap, whose lengths are all 0.
constexpr int kFirstPairTable = kMaxTables;
constexpr int kTrapTable = 2 * kMaxTables;

// From any later coefficient, a pair's first symbol might fill the block.
constexpr int kLastPairCoefficient = 47;

uint16_t first_entry(int table) { return uint16_t(table << kBits); }

void load_table(ScoutLanes& lanes, int table, const uint16_t* __restrict hops, bool is_dc) {
    for (int i = 0; i < 1 << kBits; ++i) {
        const int entry = (table << kBits) + i;
        const uint8_t advance = uint8_t(hop_advance(hops[i]));
        const bool ends_block = advance >= WalkTables::kEndOfBlock;
        lanes.length[entry] = uint8_t(hops[i]);
        lanes.end_of_block[entry] = ends_block ? 63 : 0;
        lanes.advance[entry] = is_dc ? kPastDc : ends_block ? 1 : advance;
    }
}

}  // namespace

void Scouts::load_tables(const WalkTables& tables) {
    if (!lanes_) lanes_ = std::make_unique<ScoutLanes>();
    tables_ = &tables.set;
    for (int table = 0; table < tables.set.count; ++table) {
        const bool is_dc = table < tables.set.dc_count;
        load_table(*lanes_, table, tables.single[table], is_dc);
        if (!is_dc) load_table(*lanes_, kFirstPairTable + table, tables.pair[table], false);
    }
}

void Scouts::load_layout(const Frame& frame) {
    if (same_layout(frame, layout_)) return;
    layout_ = frame;
    mcu_blocks_ = blocks_per_mcu(frame);
    std::fill(std::begin(lanes_->table_at), std::end(lanes_->table_at), first_entry(kTrapTable));
    for (int block = 0; block < kBlocks; ++block) {
        const int component = component_of_block(block % mcu_blocks_, luma_blocks_per_mcu(frame));
        const int ac_table = frame.ac_table[component];
        lanes_->table_at[block * kStride + kAtDc] = first_entry(frame.dc_table[component]);
        uint16_t* after_dc = lanes_->table_at + (block + 1) * kStride;
        std::fill(after_dc + 1, after_dc + kLastPairCoefficient + 1, first_entry(kFirstPairTable + ac_table));
        std::fill(after_dc + kLastPairCoefficient + 1, after_dc + 64, first_entry(ac_table));
    }
}

uint32_t Scouts::explore(const uint8_t* stream, uint32_t position, uint32_t bits) {
    ScoutLanes& lanes = *lanes_;
    bits = std::min(bits, kMostBits) - 8;  // The last byte may end in padding.
    const uint32_t share = (bits - kOverlapBits) / kScouts;
    int scout_in_lane[kScouts];
    for (int scout = 0; scout < kScouts; ++scout) {
        scout_in_lane[scout] = scout;
        lanes.position[scout] = position + scout * share;
        lanes.index[scout] = kAtDc;
        trails_[scout].clear();
    }
    for (int active = kScouts; active;) {
        const int lane = simd_.scout(lanes, stream, active);
        const int scout = scout_in_lane[lane];
        const uint32_t limit = position + (scout + 1) * share + kOverlapBits;
        if (resume(lane, stream, limit, trails_[scout])) continue;

        // This scout is done, and the one in the last lane takes its place.
        const int last = --active;
        if (lane == last) continue;
        scout_in_lane[lane] = scout_in_lane[last];
        lanes.position[lane] = lanes.position[last];
        lanes.index[lane] = lanes.index[last];
        std::copy_n(lanes.starts[last], kBlocks, lanes.starts[lane]);
    }
    current_trail_ = 0;
    place_in_trail_ = 0;
    return position + bits;
}

bool Scouts::resume(int lane, const uint8_t* stream, uint32_t limit, std::vector<uint32_t>& trail) {
    ScoutLanes& lanes = *lanes_;
    uint32_t& position = lanes.position[lane];
    uint32_t& index = lanes.index[lane];
    const int table = lanes.table_at[index] >> kBits;
    const int blocks = index / kStride;
    const bool at_dc = index % kStride == kAtDc;

    // The lane may have stopped only because a code is too long for its table.
    if (table != kTrapTable) {
        const uint32_t bits = uint32_t(bits_at(stream, position) >> 48);
        if (const int code = find_code(tables_->tables[table % kFirstPairTable], bits, kBits)) {
            const Symbol symbol = read_symbol(code_symbol(code), at_dc);
            lanes.starts[lane][blocks] = position;
            position += code_length(code) + symbol.size;
            index = at_dc ? index + kPastDc : index_after(index, symbol);
            return true;
        }
    }

    const bool is_full = at_dc && blocks == kBlocks;
    const bool is_done = position >= limit;
    if (is_full || is_done) {
        trail.insert(trail.end(), lanes.starts[lane], lanes.starts[lane] + blocks);
    } else {
        // The data is malformed or, more likely, the scout has not synchronised yet. It guesses again.
        trail.clear();
        ++position;
    }
    index = kAtDc;
    return !is_done;
}

const uint32_t* Scouts::follow(uint32_t position, int count) {
    size_t& place = place_in_trail_;
    while (current_trail_ < kScouts) {
        const std::vector<uint32_t>& trail = trails_[current_trail_];
        while (place + count < trail.size() && trail[place] < position) place += mcu_blocks_;
        if (place + count < trail.size()) {
            if (trail[place] != position) return nullptr;
            const uint32_t* starts = &trail[place];
            place += count;
            return starts;
        }
        ++current_trail_;
        place = 0;
    }
    return nullptr;
}

}  // namespace recio
