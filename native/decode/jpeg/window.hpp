// Decodes the blocks under a window of a baseline JPEG, from seek points, and serves its rows.
#pragma once

#include <memory>

#include "decode/jpeg/header.hpp"
#include "decode/pixels/rows.hpp"

namespace recio {

// Each worker has its own, since it is not thread-safe. Whatever the scan and the points hold, it stays inside its
// buffers, but its pixels are right only if the points came from walking this scan.
class WindowDecoder final : public RowSource {
public:
    explicit WindowDecoder(const SimdOps& simd);

    // `points` must reach to the end of the window's last row of MCUs. Returns false if the data is malformed.
    bool decode(const JpegHeader& header, Bytes scan, const SeekPoint* points, const Rect& window, Color color);

    // From now on, serves only this part of the decoded window.
    void select(const Rect& part) { window_ = part; }

    void read(int y, const uint8_t** planes) override;

private:
    // What one lane decodes at a time: `count` MCUs of one row, with no restart marker between them.
    struct Run {
        int x, y, count;
        int dc[3];
    };
    struct Plane {
        uint8_t* data;  // the sample at the top left of mcus_
        size_t stride;
    };
    // The rows that `read` works in.
    enum WorkRow { kRedRow, kGreenRow, kBlueRow, kGrayRow, kCbRow, kCrRow, kWorkRows };

    // These three do nothing if the last image had the same tables or layout.
    void load_tables(const HuffmanSet& set);
    void load_layout();
    void load_quant(const JpegHeader& header);
    void reserve_planes();

    bool decode_runs();
    bool start_run(int lane);
    bool decode_long_code(int lane);
    void finish_run(int lane);
    void add_predictors(Run& run, int16_t* coefficients) const;
    void repeat_chroma_edges();

    // Returns the window's part of row `y` of Cb (1) or Cr (2), with one sample for each pixel.
    const uint8_t* upsample_chroma(int component, int y, ChromaPair rows);
    uint8_t* work_row(int row) const { return work_rows_.data() + row * work_row_stride_; }

    const SimdOps& simd_;
    std::unique_ptr<Lanes> lanes_;

    // What the lanes are set up for.
    HuffmanSet tables_{};
    Frame layout_{};
    int run_mcus_ = 0;  // in the longest run
    int mcu_blocks_ = 0;
    uint16_t loaded_quant_[3][64] = {};
    alignas(64) int16_t quant_[3][64 * 4] = {};  // the same values, laid out like a group of blocks

    // The current image.
    Frame frame_{};
    Bytes scan_;
    const SeekPoint* points_ = nullptr;
    Rect window_{};
    Rect mcus_{};
    Color color_ = kRgb;
    int components_ = 0;  // how many are turned into pixels
    Run runs_[kLanes] = {};
    int next_x_ = 0;  // the MCU at which the next run starts
    int next_y_ = 0;
    size_t after_marker_ = 0;  // where the scan goes on, if the latest run stops at a restart marker

    Plane planes_[3] = {};
    Scratch<uint8_t> samples_;  // the planes' memory
    Scratch<uint8_t> work_rows_;
    size_t work_row_stride_ = 0;
};

}  // namespace recio
