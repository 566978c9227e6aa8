#include "decode/jpeg/window.hpp"

#include <algorithm>

namespace recio {
namespace {

constexpr int kTrapTable = kMaxTables << kLookupBits;
constexpr int kMargin = 64;  // bytes before each row of samples

// A run's coefficients are stored by strips: each row of luma blocks, then Cb, then Cr.
// Returns the first block of a strip in a run of `mcus`.
int strip_start(const Frame& frame, int mcus, int strip) {
    return mcus * (lesser(strip, frame.v) * frame.h + greater(strip - frame.v, 0));
}

}  // namespace

WindowDecoder::WindowDecoder(const SimdOps& simd) : simd_(simd), lanes_(std::make_unique<Lanes>()) {}

void WindowDecoder::load_tables(const HuffmanSet& set) {
    if (same_tables(set, tables_)) return;
    std::memcpy(&tables_, &set, used_size(set));
    Lanes& lanes = *lanes_;
    for (int t = 0; t < set.count; ++t) {
        const HuffmanTable& table = set.tables[t];
        const int base = t << kLookupBits;
        std::memset(lanes.negated_length + base, 0, 1 << kLookupBits);
        for (int length = 1, value = 0, at = 0; length <= kLookupBits; ++length) {
            const int span = 1 << (kLookupBits - length);
            for (; uint32_t(at) << (16 - kLookupBits) < table.limit[length]; at += span) {
                const Symbol symbol = read_symbol(table.values[value++], t < set.dc_count);
                if (symbol.size && span == 1) continue;  // no room for the sign bit
                const int entry = base + at, positive = -((at / span) << symbol.size);
                std::memset(lanes.negated_length + entry, -(length + symbol.size), span);
                std::memset(lanes.end_of_block + entry, symbol.ends_block ? 63 : 0, span);
                std::memset(lanes.advance + entry, symbol.advance, span);
                std::fill_n(lanes.bias + entry, span / 2, uint16_t(positive + 1 - (1 << symbol.size)));
                std::fill_n(lanes.bias + entry + span / 2, span - span / 2, uint16_t(positive));
            }
        }
    }
}

void WindowDecoder::load_layout() {
    const Frame& frame = frame_;
    if (same_layout(frame, layout_)) return;
    layout_ = frame;
    const int group = simd_.lanes, luma_blocks = frame.h * frame.v;
    run_mcus_ = kRunSegments * frame.segment_mcus;
    mcu_blocks_ = luma_blocks + frame.components - 1;
    uint16_t within[64];
    for (int k = 0; k < 64; ++k) within[k] = uint16_t(place_in_group(group, 0, natural_order(k)));
    Lanes& lanes = *lanes_;
    int index = 0;
    for (int mcu = 0; mcu < run_mcus_; ++mcu) {
        for (int b = 0; b < mcu_blocks_; ++b, index += 64) {
            const int c = greater(b - luma_blocks + 1, 0);
            const int block = c ? strip_start(frame, run_mcus_, frame.v + c - 1) + mcu
                                : strip_start(frame, run_mcus_, b / frame.h) + mcu * frame.h + b % frame.h;
            const int origin = block / group * group * 64 + block % group * 8;
            std::fill_n(lanes.table_at + index, 64, uint16_t(frame.ac_table[c] << kLookupBits));
            lanes.table_at[index] = uint16_t(frame.dc_table[c] << kLookupBits);
            for (int k = 0; k < 64; ++k) lanes.place[index + k + 1] = uint16_t(origin + within[k]);
        }
    }
    std::fill_n(lanes.table_at + index, 64, uint16_t(kTrapTable));
    std::fill_n(lanes.place + index + 1, 63, uint16_t(kRunIndices - 1));
}

bool WindowDecoder::decode(const JpegHeader& header, Bytes scan, const SeekPoint* points, const Rect& window,
                           Color color) {
    frame_ = header.frame, scan_ = scan, points_ = points, window_ = window, color_ = color;
    mcus_ = mcus_under(frame_, window);
    components_ = color == kLuma ? 1 : frame_.components;
    channels = color == kRgb ? components_ : 1;
    load_tables(header.huffman);
    load_layout();
    for (int c = 0; c < components_; ++c) {
        if (!std::memcmp(quant_source_[c], header.quant[c], sizeof quant_source_[c])) continue;
        std::memcpy(quant_source_[c], header.quant[c], sizeof quant_source_[c]);
        for (int i = 0; i < 64; ++i)
            for (int block = 0, first = place_in_group(simd_.lanes, 0, i); block < simd_.lanes; ++block)
                quant_[c][first + 8 * block] = int16_t(header.quant[c][i]);
    }

    size_t offsets[4] = {};
    for (int c = 0; c < components_; ++c) {
        // An odd number of cache lines, so that a block's rows do not compete for one set of the cache.
        planes_[c].stride = (round_up(size_t(mcus_.width) * 8 * (c ? 1 : frame_.h) + 1, 64) + kMargin) | 64;
        offsets[c + 1] = offsets[c] + planes_[c].stride * mcus_.height * 8 * (c ? 1 : frame_.v);
    }
    uint8_t* samples = samples_.reserve(offsets[components_] + kMargin);
    for (int c = 0; c < components_; ++c) planes_[c].data = samples + offsets[c] + kMargin;
    row_stride_ = round_up(window.width, 64) + kSlack;
    row_.reserve(6 * row_stride_);

    if (!decode_runs()) {
        std::memset(lanes_->coefficients, 0, sizeof lanes_->coefficients);
        return false;
    }
    if (components_ == 3 && frame_.h == 2) repeat_chroma_edges();
    return true;
}

bool WindowDecoder::decode_runs() {
    Lanes& lanes = *lanes_;
    const uint32_t end = uint32_t(run_mcus_ * mcu_blocks_ * 64);
    const int bottom = mcus_.y + mcus_.height;
    next_x_ = mcus_.x, next_y_ = mcus_.y;
    int active = 0;
    for (; active < kLanes && next_y_ < bottom; ++active)
        if (!start_run(active)) return false;
    while (active) {
        const int lane = simd_.decode_lanes(lanes, active);
        if (lanes.index[lane] < end) {
            if (!decode_long_code(lane)) return false;
            continue;
        }
        finish_run(lane);
        if (next_y_ < bottom) {
            if (!start_run(lane)) return false;
        } else if (lane < --active) {  // the last lane takes this one's place; its stream can stay where it is
            runs_[lane] = runs_[active];
            lanes.position[lane] = lanes.position[active], lanes.index[lane] = lanes.index[active];
            std::memcpy(lanes.coefficients[lane], lanes.coefficients[active], end * sizeof(int16_t));
            std::memset(lanes.coefficients[active], 0, end * sizeof(int16_t));
        }
    }
    return true;
}

bool WindowDecoder::start_run(int lane) {
    const int right = mcus_.x + mcus_.width, x = next_x_, y = next_y_, segment = x / frame_.segment_mcus;
    const SeekPoint* row = points_ + size_t(y) * frame_.segments_x;
    int stop = lesser(segment * frame_.segment_mcus + run_mcus_, right);
    if (frame_.restart_interval)
        stop = lesser(stop, x + frame_.restart_interval - (y * frame_.mcus_x + x) % frame_.restart_interval);

    // A run starts at a seek point or, within a segment, at the marker where the one before it stopped.
    const SeekPoint start = x % frame_.segment_mcus ? SeekPoint(after_marker_ * 8) : row[segment];
    const size_t from = point_position(start) >> 3;
    const size_t to = std::min<size_t>((point_position(row[ceil_div(stop, frame_.segment_mcus)]) + 7) >> 3, scan_.size);
    if (from >= to) return false;
    Lanes& lanes = *lanes_;
    const size_t size = std::min<size_t>(to - from, 2 * kRunBytes);
    after_marker_ = from + simd_.unstuff(scan_.data + from, size, scan_.size - from, lanes.stream[lane]).consumed + 2;

    runs_[lane] = {x, y, stop - x, {point_predictor(start, 0), point_predictor(start, 1), point_predictor(start, 2)}};
    lanes.position[lane] = uint32_t(lane * sizeof lanes.stream[0] * 8 + (start & 7));
    lanes.index[lane] = uint32_t((run_mcus_ - (stop - x)) * mcu_blocks_ * 64);
    next_x_ = stop < right ? stop : mcus_.x;
    next_y_ += stop == right;
    return true;
}

bool WindowDecoder::decode_long_code(int lane) {
    Lanes& lanes = *lanes_;
    uint32_t& index = lanes.index[lane];
    const int table = lanes.table_at[index] >> kLookupBits;
    const uint64_t bits = bits_at(lanes.stream[0], lanes.position[lane]);
    const int code = find_code(tables_.tables[table], uint32_t(bits >> 48), kLookupBits);
    if (!code) return false;
    const Symbol symbol = read_symbol(code & 255, table < tables_.dc_count);
    const int length = (code >> 8) + symbol.size;
    lanes.position[lane] += length;
    index = (index | (symbol.ends_block ? 63 : 0)) + symbol.advance;
    lanes.coefficients[lane][lanes.place[index]] =
        int16_t(extend(int(bits >> (64 - length)) & ((1 << symbol.size) - 1), symbol.size));
    return true;
}

void WindowDecoder::finish_run(int lane) {
    Run& run = runs_[lane];
    int16_t* coefficients = lanes_->coefficients[lane];
    const int group = simd_.lanes, luma_blocks = frame_.h * frame_.v, unused = run_mcus_ - run.count;

    const uint16_t* place = lanes_->place + unused * mcu_blocks_ * 64 + 1;
    auto predict = [&](int& dc) {
        coefficients[*place] = int16_t(dc += coefficients[*place]);
        place += 64;
    };
    for (int mcu = 0; mcu < run.count; ++mcu) {
        for (int b = 0; b < luma_blocks; ++b) predict(run.dc[0]);
        if (frame_.components == 3) predict(run.dc[1]), predict(run.dc[2]);
    }

    for (int strip = 0; strip < frame_.v + frame_.components - 1; ++strip) {
        const int c = greater(strip - frame_.v + 1, 0), h = c ? 1 : frame_.h;
        int16_t* blocks = coefficients + 64 * strip_start(frame_, run_mcus_, strip);
        if (c >= components_) {
            std::memset(blocks, 0, size_t(run_mcus_) * 64 * sizeof(int16_t));
            continue;
        }
        const Plane& plane = planes_[c];
        const size_t block_row = c ? run.y - mcus_.y : (run.y - mcus_.y) * frame_.v + strip;
        uint8_t* out = plane.data + block_row * 8 * plane.stride + (run.x - mcus_.x) * h * 8;
        int first = unused * h;
        if (const int spare = first % group) {  // the group's other blocks would land on the run to the left
            uint8_t pixels[8][2 * 32] = {};
            simd_.idct(blocks + 64 * (first - spare), quant_[c], 1, pixels[0], sizeof pixels[0]);
            for (int b = spare; b < group; ++b, ++first, out += 8)
                for (int row = 0; row < 8; ++row) std::memcpy(out + row * plane.stride, pixels[row] + 8 * b, 8);
        }
        simd_.idct(blocks + 64 * first, quant_[c], (run_mcus_ * h - first) / group, out, plane.stride);
    }
}

void WindowDecoder::repeat_chroma_edges() {
    const int last = (frame_.width - 1) / 2 - mcus_.x * 8;
    for (int c = 1; c < 3; ++c) {
        for (int y = 0; y < mcus_.height * 8; ++y) {
            uint8_t* row = planes_[c].data + y * planes_[c].stride;
            row[-1] = row[0];
            if (last < mcus_.width * 8) row[last + 1] = row[last];
        }
    }
}

void WindowDecoder::read(int y, const uint8_t** planes) {
    const int x = window_.x, width = window_.width;
    const uint8_t* luma =
        planes_[0].data + (y - mcus_.y * 8 * frame_.v) * planes_[0].stride + x - mcus_.x * 8 * frame_.h;
    planes[0] = luma;
    if (components_ == 1) return;

    const ChromaPair rows = chroma_pair(frame_, y, frame_.height, frame_.v);
    const uint8_t* chroma[2];
    for (int c = 0; c < 2; ++c) {
        const Plane& plane = planes_[c + 1];
        auto row = [&](int at) { return plane.data + (at - mcus_.y * 8) * plane.stride + x / frame_.h - mcus_.x * 8; };
        uint8_t* out = row_.data() + (4 + c) * row_stride_;
        chroma[c] = out;
        if (frame_.h == 1 && frame_.v == 1) {
            chroma[c] = row(y);
        } else if (frame_.h == 1) {
            simd_.blend_chroma(row(rows.near), row(rows.far), width, chroma_bias(frame_, 0, y), out);
        } else if (smooth_chroma(frame_)) {
            simd_.double_chroma(row(rows.near), row(rows.far), (width + (x & 1) + 1) / 2, chroma_bias(frame_, 0, y),
                                chroma_bias(frame_, 1, y), out);
            chroma[c] += x & 1;
        } else {
            for (int i = 0; i < width; ++i) out[i] = row(rows.near)[(i + (x & 1)) / 2];
        }
    }
    uint8_t* rgb[3] = {row_.data(), row_.data() + row_stride_, row_.data() + 2 * row_stride_};
    simd_.to_rgb(luma, chroma[0], chroma[1], width, rgb);
    std::copy_n(rgb, 3, planes);
    if (color_ == kGray) {
        simd_.to_gray(rgb, width, row_.data() + 3 * row_stride_);
        planes[0] = row_.data() + 3 * row_stride_;
    }
}

}  // namespace recio
