// Huffman decoding of several independent runs of MCUs in lockstep.
//
// One stream is a chain of dependent loads, so a core decodes several at once, without branching on what
// it reads. A lane's state is two numbers: its bit position, and `index` = block * 64 + coefficient.
// Tables keyed by `index` say which Huffman table comes next and where the coefficient goes. Every run
// is placed so that it ends at the same index, where the next table is a trap that leaves the loop.
#pragma once

#include <cstring>

#include "decode/scratch.hpp"
#include "kernels/jpeg.cuh"

namespace recio {

constexpr int kLanes = 4;
constexpr int kLookupBits = 10;
constexpr int kRunSegments = 4;
constexpr int kRunBlocks = 16 * kRunSegments;      // A segment has at most 16 blocks.
constexpr int kRunIndices = 64 * kRunBlocks + 64;  // A damaged run may overshoot its end.
constexpr int kRunBytes = 4 * kRunIndices;         // A symbol takes at most 31 bits.
constexpr int kLookupEntries = (kMaxTables + 1) << kLookupBits;

// This is one allocation, so that the loop addresses all of it from one register.
struct alignas(64) Lanes {
    // Each run's bytes without their stuffing, which can double their number. This member comes first, so that
    // its address is that register itself.
    uint8_t stream[kLanes][2 * kRunBytes + kSlack];

    // These are laid out for SimdOps::idct, and are all zero between runs.
    int16_t coefficients[kLanes][kRunIndices];

    // These are looked up by table and by the stream's next bits, which include the sign bit of the value.
    int8_t negated_length[kLookupEntries];  // of code and value together; 0 leaves the loop
    uint8_t end_of_block[kLookupEntries];   // 63 or 0: index = (index | end_of_block) + advance
    uint8_t advance[kLookupEntries];
    uint16_t bias[kLookupEntries];  // The coefficient is the bits of code and value, as a number, plus this.

    // These are looked up by a lane's index.
    uint16_t table_at[kRunIndices];  // the first entry of the table for the next symbol
    uint16_t place[kRunIndices];     // where the coefficient goes that has just been read

    uint32_t position[kLanes];  // in bits from stream[0]
    uint32_t index[kLanes];
};

// Returns the stream's next 57 bits or more, at the top of a word.
static inline uint64_t bits_at(const uint8_t* stream, uint64_t position) {
    uint64_t word;
    std::memcpy(&word, stream + (position >> 3), 8);
    return __builtin_bswap64(word) << (position & 7);
}

// What a Huffman symbol means for a lane.
struct Symbol {
    int size;     // the bits of value that follow the code
    int advance;  // the coefficients that it passes: its run of zeros, and its own
    bool ends_block;
};

static inline Symbol read_symbol(int byte, bool is_dc) {
    const int size = byte & 15;
    const int zeros = byte >> 4;
    if (is_dc || size || zeros == 15) return {size, zeros + 1, false};
    return {0, 1, true};
}

static inline uint32_t index_after(uint32_t index, const Symbol& symbol) {
    return (index | (symbol.ends_block ? 63 : 0)) + symbol.advance;
}

// The inverse DCT takes `group` blocks at once, one in each 128 bits of a vector. Their rows and columns are stored
// in the order 0, 4, 2, 6, 1, 3, 5, 7, which makes neighbours of the pairs that it multiplies together.
// Returns the place of one block's coefficient in such a group.
static inline int place_in_group(int group, int block, int natural) {
    constexpr int kRank[8] = {0, 4, 2, 5, 1, 6, 3, 7};
    const int row = kRank[natural >> 3];
    const int column = kRank[natural & 7];
    const int vector = (row >> 1) * 2 + (column >> 2);
    return (vector * group + block) * 8 + (column & 3) * 2 + (row & 1);
}

}  // namespace recio
