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
constexpr int kRunBlocks = 16 * kRunSegments;      // a segment has at most 16 blocks
constexpr int kRunIndices = 64 * kRunBlocks + 64;  // a damaged run may overshoot
constexpr int kRunBytes = 4 * kRunIndices;         // a symbol takes at most 31 bits
constexpr int kLookupEntries = (kMaxTables + 1) << kLookupBits;

// One allocation, so that the loop addresses all of it from one register.
struct alignas(64) Lanes {
    // First, where its address is that register.
    uint8_t stream[kLanes][2 * kRunBytes + kSlack];  // without the stuffing, which can double a run

    // Laid out for SimdOps::idct, and all zero between runs.
    int16_t coefficients[kLanes][kRunIndices];

    // By table and the stream's next bits, which include the sign bit of the value.
    int8_t negated_length[kLookupEntries];  // of code and value together; 0 leaves the loop
    uint8_t end_of_block[kLookupEntries];   // 63 or 0: index = (index | end_of_block) + advance
    uint8_t advance[kLookupEntries];
    uint16_t bias[kLookupEntries];  // the coefficient is those bits, as a number, plus this

    // By index.
    uint16_t table_at[kRunIndices];  // the table's first entry
    uint16_t place[kRunIndices];     // of the coefficient just before

    uint32_t position[kLanes];  // in bits from stream[0]
    uint32_t index[kLanes];
};

// The stream's next 57 bits or more, at the top of a word.
static inline uint64_t bits_at(const uint8_t* stream, uint64_t position) {
    uint64_t word;
    std::memcpy(&word, stream + (position >> 3), 8);
    return __builtin_bswap64(word) << (position & 7);
}

// What a symbol means for a lane.
struct Symbol {
    int size, advance;
    bool ends_block;
};

static inline Symbol read_symbol(int value, bool dc) {
    const int size = value & 15, run = value >> 4;
    if (dc || size || run == 15) return {size, run + 1, false};
    return {0, 1, true};
}

// The inverse DCT takes several blocks at once, `group` of them, one in each 128 bits of a vector. Rows and
// columns come in the pairs that it multiplies together. Returns the place of a coefficient in its group.
static inline int place_in_group(int group, int block, int natural) {
    constexpr int rank[8] = {0, 4, 2, 5, 1, 6, 3, 7};  // of 0, 4, 2, 6, 1, 3, 5, 7
    const int row = rank[natural >> 3], column = rank[natural & 7];
    const int vector = (row >> 1) * 2 + (column >> 2);
    return (vector * group + block) * 8 + (column & 3) * 2 + (row & 1);
}

}  // namespace recio
