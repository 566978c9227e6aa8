// Decodes the blocks under a window of a baseline JPEG, from seek points, and serves its rows.
#pragma once

#include <memory>

#include "decode/jpeg/header.hpp"
#include "decode/pixels/rows.hpp"

namespace recio {

// Not thread-safe; one per worker. Whatever the scan and the points hold, it stays inside its buffers,
// but its pixels are right only if the points came from walking this scan.
class WindowDecoder final : public RowSource {
public:
    explicit WindowDecoder(const SimdOps& simd);

    // `points` must reach to the end of the window's last row of MCUs. False if the data is malformed.
    bool decode(const JpegHeader& header, Bytes scan, const SeekPoint* points, const Rect& window, Color color);

    // Serves a part of the decoded window instead.
    void select(const Rect& part) { window_ = part; }

    void read(int y, const uint8_t** planes) override;

private:
    // Some MCUs of one row, with no restart marker between them.
    struct Run {
        int x, y, count;
        int dc[3];
    };
    struct Plane {
        uint8_t* data;  // the sample at the top left of mcus_
        size_t stride;
    };

    void load_tables(const HuffmanSet& set);
    void load_layout();
    bool decode_runs();
    bool start_run(int lane);
    bool decode_long_code(int lane);
    void finish_run(int lane);
    void repeat_chroma_edges();

    const SimdOps& simd_;
    std::unique_ptr<Lanes> lanes_;
    HuffmanSet tables_{};  // what lanes_ is set up for
    Frame layout_{};
    int run_mcus_ = 0, mcu_blocks_ = 0;
    uint16_t quant_source_[3][64] = {};
    alignas(64) int16_t quant_[3][64 * 4] = {};

    Frame frame_{};
    Bytes scan_;
    const SeekPoint* points_ = nullptr;
    Rect window_{}, mcus_{};
    Color color_ = kRgb;
    int components_ = 0;  // how many are turned into pixels
    Run runs_[kLanes] = {};
    int next_x_ = 0, next_y_ = 0;
    size_t after_marker_ = 0;

    Plane planes_[3] = {};
    Scratch<uint8_t> samples_, row_;
    size_t row_stride_ = 0;
};

}  // namespace recio
