#include "decode/jpeg/scouts.hpp"

#include <algorithm>

namespace recio {
namespace {

constexpr int kBits = WalkTables::kBits, kBlocks = ScoutLanes::kBlocks, kStride = ScoutLanes::kStride;
constexpr int kAtDc = 64;  // a block's index before its DC code, which is also where the block before it is full
constexpr int kPairs = kMaxTables, kTrap = 2 * kMaxTables;  // tables, after those for single symbols
constexpr int kLastPair = 47;  // from a later coefficient, a pair's first symbol might fill the block

}  // namespace

void Scouts::load_tables(const WalkTables& tables) {
    if (!lanes_) lanes_ = std::make_unique<ScoutLanes>();
    tables_ = &tables.set;
    auto load = [&lanes = *lanes_](const uint16_t* __restrict steps, int table, bool dc) {
        for (int i = 0, entry = table << kBits; i < 1 << kBits; ++i, ++entry) {
            const uint8_t passed = uint8_t(steps[i] >> 8);
            const bool ends = passed >= WalkTables::kEndOfBlock;
            lanes.length[entry] = uint8_t(steps[i]);
            lanes.end_of_block[entry] = ends ? 63 : 0;
            lanes.advance[entry] = dc ? kStride - kAtDc + 1 : ends ? 1 : passed;
        }
    };
    for (int t = 0; t < tables.set.count; ++t) {
        load(tables.single[t], t, t < tables.set.dc_count);
        if (t >= tables.set.dc_count) load(tables.pair[t], kPairs + t, false);
    }
}

void Scouts::load_layout(const Frame& frame) {
    if (same_layout(frame, layout_)) return;
    layout_ = frame;
    const int luma_blocks = frame.h * frame.v;
    mcu_blocks_ = luma_blocks + frame.components - 1;
    std::fill(std::begin(lanes_->table_at), std::end(lanes_->table_at), uint16_t(kTrap << kBits));
    for (int block = 0; block < kBlocks; ++block) {
        const int c = greater(block % mcu_blocks_ - luma_blocks + 1, 0);
        uint16_t* table = lanes_->table_at + (block + 1) * kStride;
        table[kAtDc - kStride] = uint16_t(frame.dc_table[c] << kBits);
        std::fill(table + 1, table + kLastPair + 1, uint16_t((kPairs + frame.ac_table[c]) << kBits));
        std::fill(table + kLastPair + 1, table + 64, uint16_t(frame.ac_table[c] << kBits));
    }
}

uint32_t Scouts::explore(const uint8_t* stream, uint32_t position, uint32_t bits) {
    ScoutLanes& lanes = *lanes_;
    bits = std::min(bits, kMostBits) - 8;  // the last byte may end in padding
    const uint32_t share = (bits - kOverlapBits) / kScouts;
    int scout_of[kScouts];
    for (int i = 0; i < kScouts; ++i) {
        scout_of[i] = i, lanes.position[i] = position + i * share, lanes.index[i] = kAtDc;
        trails_[i].clear();
    }
    for (int active = kScouts; active;) {
        const int lane = simd_.scout(lanes, stream, active), scout = scout_of[lane];
        if (resume(lane, stream, position + (scout + 1) * share + kOverlapBits, trails_[scout]) || lane == --active)
            continue;
        scout_of[lane] = scout_of[active];  // the last lane takes this one's place
        lanes.position[lane] = lanes.position[active], lanes.index[lane] = lanes.index[active];
        std::copy_n(lanes.starts[active], kBlocks, lanes.starts[lane]);
    }
    current_ = 0, at_ = 0;
    return position + bits;
}

bool Scouts::resume(int lane, const uint8_t* stream, uint32_t limit, std::vector<uint32_t>& trail) {
    ScoutLanes& lanes = *lanes_;
    uint32_t &position = lanes.position[lane], &index = lanes.index[lane];
    const int table = lanes.table_at[index] >> kBits, blocks = index / kStride;
    const bool dc = index % kStride == kAtDc;
    const int code = table == kTrap
                         ? 0
                         : find_code(tables_->tables[table % kPairs], uint32_t(bits_at(stream, position) >> 48), kBits);
    if (code) {
        const Symbol symbol = read_symbol(code & 255, dc);
        lanes.starts[lane][blocks] = position;
        position += (code >> 8) + symbol.size;
        index = dc ? index + kStride - kAtDc + 1 : (index | (symbol.ends_block ? 63 : 0)) + symbol.advance;
        return true;
    }
    const bool full = dc && blocks == kBlocks, done = position >= limit;
    if (full || done)
        trail.insert(trail.end(), lanes.starts[lane], lanes.starts[lane] + blocks);
    else
        trail.clear(), ++position;  // malformed, or more likely not synchronised yet: guess again
    index = kAtDc;
    return !done;
}

const uint32_t* Scouts::follow(uint32_t position, int count) {
    for (; current_ < kScouts; ++current_, at_ = 0) {
        const std::vector<uint32_t>& trail = trails_[current_];
        while (at_ + count < trail.size() && trail[at_] < position) at_ += mcu_blocks_;
        if (at_ + count >= trail.size()) continue;
        if (trail[at_] != position) return nullptr;
        at_ += count;
        return &trail[at_ - count];
    }
    return nullptr;
}

}  // namespace recio
