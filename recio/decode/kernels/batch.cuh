// What the worker threads hand to the GPU: one block of staging memory per batch, copied in one piece.
//
//   int32  failed[n]            set by the host or a kernel: this row's seek points do not fit its data
//   uint32 first_segment[n + 1] running totals, from which a thread finds its sample
//   uint32 first_tile[n + 1]
//   Sample samples[n]
//   the samples' passes, tables, seek points and compressed rows, or their finished pixels
#pragma once

#include "effects.cuh"
#include "output.cuh"

namespace recio {

constexpr int kDevicePasses = 64;
constexpr int kDeviceLookupBits = 10;
constexpr int kThreads = 128;      // in every block
constexpr int kTilePixels = 1024;  // for one block
constexpr int kPrepareBlocks = 4;

// Shared by consecutive samples that have the same ones.
struct Tables {
    uint16_t quant[3][64];
    HuffmanSet huffman;  // only its used part is staged
};

// Offsets marked (s) count from the start of the staging memory, and (w) from the sample's `workspace`.
struct DevicePass : Pass {
    uint64_t input, output;  // (w) its two windows, at 4 bytes a pixel
    uint64_t taps[2];        // (w) of a stage, for x and y: per output, its Taps and then its weights
    int tap_strides[2];      // in 32-bit values
    uint64_t levels;         // (w) of an effect that uses a table
};

// Passes run in rounds, counted down so that every sample's last is round 0. These have a bit for each round.
struct Rounds {
    uint64_t stages, tables, effects;
};

// One view of one row of the batch.
struct Sample {
    enum Kind : int { kNothing, kJpeg, kPixels };
    Kind kind;
    Color color;
    Orientation orientation;
    Frame frame;
    Rect mcus;
    Rect window;  // the first pass's input

    uint64_t data;    // (s) scan bytes from `data_begin`, or finished CHW pixels
    uint64_t cached;  // if not 0, the device address to use instead
    uint32_t data_begin, data_end;
    uint64_t points;  // (s) `mcus.height` rows of `segments_x + 1`
    int segments_x;
    uint64_t tables;  // (s)
    int table_owner;  // the sample in whose slot the look-up tables are built

    uint64_t passes;  // (s)
    int pass_count, erasure_count;
    Rounds rounds;
    Erasure erasures[kMaxErasures];

    uint64_t workspace;  // in the scratch memory, after the slots of look-up tables
    uint64_t workspace_size;
    uint64_t planes[3];  // (w) decoded samples of `mcus`
    uint64_t pixels;     // (w) `window`
};

constexpr int kLookupSlotBytes = (kMaxTables << kDeviceLookupBits) * 2;

// The launch arguments that all kernels share. They work on samples `first` to `last` - 1, all of one view.
struct Batch {
    uint8_t* staging;
    uint8_t* scratch;
    uint8_t* out;  // the view's images
    int rows;
    int count;  // of samples: view v of row r is number v * rows + r
    int first, last;
    int round;
    Format format;
    Mix mix;
};

RECIO_SHARED int32_t* failed_flags(uint8_t* staging) { return reinterpret_cast<int32_t*>(staging); }
RECIO_SHARED uint32_t* first_segments(uint8_t* staging, int count) {
    return reinterpret_cast<uint32_t*>(staging) + count;
}
RECIO_SHARED uint32_t* first_tiles(uint8_t* staging, int count) { return first_segments(staging, count) + count + 1; }
RECIO_SHARED uint64_t samples_offset(int count) { return (uint64_t(count) * 12 + 8 + 63) / 64 * 64; }
RECIO_SHARED Sample* samples_of(uint8_t* staging, int count) {
    return reinterpret_cast<Sample*>(staging + samples_offset(count));
}

RECIO_SHARED int pass_blocks(const Format& format) { return ceil_div(format.height * format.width, kTilePixels); }

}  // namespace recio
