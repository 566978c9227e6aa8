// The per-pixel and per-byte loops, compiled once for each instruction set and chosen at run time.
// All sets give identical results. Rows and scratch arrays need kSlack bytes after their end.
#pragma once

#include <utility>
#include <vector>

#include "decode/jpeg/lanes.hpp"
#include "kernels/effects.cuh"
#include "kernels/output.cuh"

namespace recio {

struct Unstuffed {
    size_t consumed, written;
};

// The horizontal pass of one stage, arranged for `lanes` * 4 outputs at a time, called a group.
struct HorizontalPass {
    Filter filter;
    int groups;               // even
    bool wide;                // neighbouring outputs are too far apart to be shuffled out of one load
    int steps;                // pairs of taps, or eights if wide
    const int32_t* offsets;   // of the loads: one per 128 bits of a group, or one per output if wide
    const uint8_t* shuffles;  // one vector per group
    const int16_t* weights;   // per step, a vector of low parts and one of high parts
};

constexpr int kLowWeightBits = 11;

// What the walker keeps between blocks.
struct WalkTables {
    static constexpr int kBits = 10;
    static constexpr int kEndOfBlock = 128;
    // Bits to skip | coefficients passed << 8, for one symbol or for up to two; 0 for a long code.
    uint16_t single[kMaxTables][1 << kBits], pair[kMaxTables][1 << kBits];
    HuffmanSet set;
};

constexpr int kScouts = 5;

// The state of jpeg/scouts.hpp. As in Lanes, each has a bit position and an index that selects its next table.
struct alignas(64) ScoutLanes {
    static constexpr int kBlocks = 96;   // from one trap to the next: whole MCUs of any kind
    static constexpr int kStride = 128;  // indices per block, so that a run past its end meets a trap too
    static constexpr int kEntries = (2 * kMaxTables + 1) << WalkTables::kBits;
    // By table and the stream's next bits. A length of 0 leaves the loop.
    uint8_t length[kEntries], end_of_block[kEntries], advance[kEntries];
    uint16_t table_at[(kBlocks + 1) * kStride];
    uint32_t starts[kScouts][kBlocks + 1];
    uint32_t position[kScouts], index[kScouts];
};

struct SimdOps {
    const char* name;
    int lanes;       // 128-bit lanes in a vector
    int load_lanes;  // how many of them one shuffle can draw from

    // Copies `size` bytes without their stuffing, stopping before a marker. `readable` >= `size` bytes exist.
    Unstuffed (*unstuff)(const uint8_t* in, size_t size, size_t readable, uint8_t* out);
    // Steps over `count` MCUs, adding to `dc`. False if they are malformed or pass bit `end`.
    bool (*walk)(const WalkTables&, const Frame&, const uint8_t* stream, uint32_t end, int count, uint32_t& position,
                 int* dc);
    // As `walk`, over blocks that are known to be well-formed and where they start.
    bool (*retrace)(const WalkTables&, const Frame&, const uint8_t* stream, const uint32_t* starts, int count, int* dc);
    // Runs the first `active` scouts until one meets a long code or a trap, and returns that one.
    int (*scout)(ScoutLanes&, const uint8_t* stream, int active);
    // Runs the first `active` lanes until one meets a long code or its end, and returns that lane.
    int (*decode_lanes)(Lanes&, int active);
    // Turns groups of blocks into 8 rows of pixels, left to right, and clears them.
    void (*idct)(int16_t* coefficients, const int16_t* quant, int groups, uint8_t* out, size_t stride);

    // Smooth chroma for one row. Doubling reads one sample before the start and one after the end.
    void (*blend_chroma)(const uint8_t* near, const uint8_t* far, int count, int bias, uint8_t* out);
    void (*double_chroma)(const uint8_t* near, const uint8_t* far, int count, int even_bias, int odd_bias,
                          uint8_t* out);
    void (*to_rgb)(const uint8_t* y, const uint8_t* cb, const uint8_t* cr, int count, uint8_t* const* rgb);
    void (*to_gray)(const uint8_t* const* rgb, int count, uint8_t* out);
    void (*deinterleave)(const uint8_t* in, int channels, int count, uint8_t* const* planes);
    void (*reverse)(const uint8_t* in, int count, uint8_t* out);

    // The 16-bit rows between the passes are in an order that only these two know.
    void (*horizontal)(const HorizontalPass&, const uint8_t* const* in, int planes, int16_t* out, size_t stride);
    void (*vertical)(Filter, const int16_t* const* rows, const int32_t* weights, int taps, size_t count, int planes,
                     uint8_t* out, size_t out_stride);

    void (*interleave)(const uint8_t* const* planes, int channels, int count, uint8_t* out);
    // out[i] = in[i] * scale[i] + bias[i] as `dtype`, past the cache where it can. `finish_stores` publishes it.
    void (*store)(const uint8_t* in, const float* scale, const float* bias, int count, DType dtype, uint8_t* out);
    void (*finish_stores)();

    // Effects on CHW images of one or three channels. `spare` has 4 bytes for each pixel of the input.
    void (*apply_effect)(const Pass&, uint8_t* image, int channels, uint8_t* spare);
    // Mixes `count` values with those in `before`, and leaves their old ones there.
    void (*mix_values)(DType, float own, uint8_t* values, uint8_t* before, size_t count);
};

// The sets that this CPU can run, best first.
std::vector<const SimdOps*> available_simd_ops();

}  // namespace recio
