// Finds where blocks start, in several parts of a stream at once.
//
// Walking one stream is a chain of dependent loads, so a core has room to walk several in lockstep. Each
// scout starts at an arbitrary bit as if an MCU began there. It is wrong at first, but Huffman codes
// synchronise themselves, and soon it finds the true blocks. Nothing relies on that: a trail is followed
// only from a position at which the walker, coming from the start, stands at an MCU too.
#pragma once

#include <memory>
#include <vector>

#include "decode/jpeg/header.hpp"
#include "decode/simd/ops.hpp"

namespace recio {

// Each walker has its own, since it is not thread-safe.
class Scouts {
public:
    // Scouts may read this many bytes past the part that they are sent to.
    static constexpr size_t kOverrun = 4 * 64 * ScoutLanes::kBlocks + 1024;

    explicit Scouts(const SimdOps& simd) : simd_(simd) {}

    // Whether `bits` are enough to repay setting out.
    static bool worthwhile(uint32_t bits) { return bits >= kLeastBits; }

    void load_tables(const WalkTables& tables);
    void load_layout(const Frame& frame);

    // Replaces the trails by ones that cover about `bits` from `position`. Returns where they end.
    uint32_t explore(const uint8_t* stream, uint32_t position, uint32_t bits);
    void forget() { current_trail_ = kScouts; }

    // Returns the starts of the `count` well-formed blocks at `position`, and of the block after them, or null if no
    // trail has them. `position` must be an MCU's start, and must not decrease from one call to the next.
    const uint32_t* follow(uint32_t position, int count);

private:
    static constexpr uint32_t kLeastBits = 1 << 15;
    static constexpr uint32_t kMostBits = 1 << 21;
    // A scout goes this far into the next one's share. By then that one has usually synchronised.
    static constexpr uint32_t kOverlapBits = 2048;

    // Deals with what stopped a lane. Returns false once the lane has passed `limit`.
    bool resume(int lane, const uint8_t* stream, uint32_t limit, std::vector<uint32_t>& trail);

    const SimdOps& simd_;
    const HuffmanSet* tables_ = nullptr;
    std::unique_ptr<ScoutLanes> lanes_;
    Frame layout_{};
    int mcu_blocks_ = 0;
    // A trail lists where blocks start, beginning with one that the scout took for the first of an MCU.
    std::vector<uint32_t> trails_[kScouts];
    int current_trail_ = kScouts;  // the first that `follow` has not left behind
    size_t place_in_trail_ = 0;
};

}  // namespace recio
