#include "decode/engine/upload_buffer.hpp"

#include <algorithm>
#include <utility>

#include "decode/pixels/rows.hpp"
#include "kernels/decode.cu"

namespace recio {
namespace {

constexpr size_t kAlignment = 64;

size_t aligned(size_t bytes) { return round_up(bytes, kAlignment); }
size_t descriptor_bytes(int count) { return aligned(samples_offset(count) + count * sizeof(Sample)); }
size_t window_bytes(const Rect& window) { return size_t(window.width) * window.height * 4; }

void set_erasures(Sample& sample, const std::vector<Erasure>& erasures) {
    sample.erasure_count = lesser(int(erasures.size()), kMaxErasures);
    std::copy_n(erasures.begin(), sample.erasure_count, sample.erasures);
}

// Passes take turns with two buffers.
void lay_out_workspace(Sample& sample, const std::vector<Pass>& plan, DevicePass* passes) {
    size_t size = 0, buffers[2] = {};
    auto take = [&](size_t bytes) { return std::exchange(size, size + aligned(bytes)); };
    for (int c = 0; c < sample.frame.components; ++c)
        sample.planes[c] = take(plane_stride(sample, c) * sample.mcus.height * 8 * (c ? 1 : sample.frame.v));
    for (size_t p = 0; p < plan.size(); ++p) buffers[p & 1] = std::max(buffers[p & 1], window_bytes(plan[p].in));
    for (size_t& buffer : buffers) buffer = take(buffer);
    sample.pixels = buffers[0];
    sample.pass_count = int(plan.size());
    for (size_t p = 0; p < plan.size(); ++p) {
        DevicePass& pass = passes[p] = {plan[p], buffers[p & 1], buffers[~p & 1], {}, {}, 0};
        const uint64_t round = uint64_t(1) << (plan.size() - 1 - p);
        (pass.effect.kind ? sample.rounds.effects : sample.rounds.stages) |= round;
        if (uses_table(pass.effect.kind)) sample.rounds.tables |= round, pass.levels = take(sizeof(Levels));
        for (int axis = 0; !pass.effect.kind && axis < 2; ++axis) {
            pass.tap_strides[axis] = 2 + max_taps(axis ? pass.resample.y : pass.resample.x, filter_of(pass.resample));
            pass.taps[axis] = take(size_t(axis ? pass.out.height : pass.out.width) * pass.tap_strides[axis] * 4);
        }
    }
    sample.workspace_size = size;
}

}  // namespace

size_t view_offset(const std::vector<Format>& formats, size_t view, int rows) {
    size_t offset = 0;
    for (size_t v = 0; v < view; ++v) offset = round_up(offset, 256) + rows * image_bytes(formats[v]);
    return view < formats.size() ? round_up(offset, 256) : offset;
}

size_t UploadBuffer::least_capacity(int rows, const std::vector<Format>& formats) {
    size_t size = descriptor_bytes(rows * int(formats.size()));
    for (const Format& format : formats) size += rows * aligned(image_values(format));
    return size;
}

UploadBuffer::UploadBuffer(uint8_t* memory, size_t capacity, int rows, std::vector<Format> formats, size_t scratch_size)
    : memory_(memory),
      formats_(std::move(formats)),
      rows_(rows),
      count_(rows * int(formats_.size())),
      workspace_limit_(scratch_size - least_scratch(count_)),
      used_(descriptor_bytes(count_)),
      spare_(int64_t(capacity - least_capacity(rows, formats_))) {
    if (spare_ < 0 || scratch_size < least_scratch(count_) || formats_[0].channels > 3)
        throw std::invalid_argument("this batch cannot be staged in this memory");
    std::fill_n(failed_flags(memory), rows, 0);
}

bool UploadBuffer::take_room(int view, size_t size, size_t& at) {
    const int64_t excess = int64_t(size) - int64_t(aligned(image_values(formats_[view])));
    for (int64_t spare = spare_;;) {
        if (spare < excess) return false;
        if (spare_.compare_exchange_weak(spare, spare - excess)) break;
    }
    at = used_.fetch_add(size);
    return true;
}

bool UploadBuffer::add_jpeg(int view, int row, StagedJpeg& jpeg, const Plan& plan, Recent& recent) {
    if (plan.passes().size() > kDevicePasses) return false;
    const JpegHeader& header = *jpeg.header;
    const Frame& frame = header.frame;
    const int index = view * rows_ + row;
    Sample staged{};
    staged.kind = Sample::kJpeg, staged.color = jpeg.color, staged.orientation = jpeg.orientation, staged.frame = frame;
    staged.window = plan.window();
    const Rect mcus = staged.mcus =
        mcus_under(frame, stored_window(staged.window, frame.width, frame.height, jpeg.orientation));
    std::vector<DevicePass> passes(plan.passes().size());
    lay_out_workspace(staged, plan.passes(), passes.data());
    set_erasures(staged, plan.erasures);

    const int row_points = (staged.segments_x = ceil_div(mcus.width, frame.segment_mcus)) + 1;
    const SeekPoint* first = jpeg.points + size_t(mcus.y) * frame.segments_x + mcus.x / frame.segment_mcus;
    const bool whole = formats_.size() > 1;  // the views share one copy
    const SeekPoint last = whole ? jpeg.points[size_t(frame.mcus_y) * frame.segments_x]
                                 : first[size_t(mcus.height - 1) * frame.segments_x + row_points - 1];
    staged.data_begin = whole ? 0 : point_position(*first) / 8;
    staged.data_end = (point_position(last) + 7) / 8 + 1;  // one more byte, to tell a last 0xFF from a marker
    if (staged.data_begin >= staged.data_end || staged.data_end > jpeg.scan_size ||
        staged.workspace_size > workspace_limit_)
        return false;

    // An owner's tables are built in its own wave, so it has to come first.
    const bool shared = recent.owner >= 0 && recent.owner < index &&
                        same_tables(header.huffman, recent.tables.huffman) &&
                        !std::memcmp(header.quant, recent.tables.quant, frame.components * sizeof header.quant[0]);
    const size_t table_bytes = shared ? 0 : round_up(offsetof(Tables, huffman) + used_size(header.huffman), 8);
    const size_t pass_bytes = passes.size() * sizeof(DevicePass);
    const size_t head_bytes = aligned(table_bytes + pass_bytes + size_t(row_points) * mcus.height * sizeof(SeekPoint));
    const bool needs_data = !jpeg.cached_scan && !jpeg.data;
    size_t at;
    if (!take_room(view, head_bytes + (needs_data ? aligned(staged.data_end - staged.data_begin) : 0), at))
        return false;

    if (!shared) {
        recent.offset = at, recent.owner = index;
        std::memcpy(recent.tables.quant, header.quant, frame.components * sizeof header.quant[0]);
        std::memcpy(&recent.tables.huffman, &header.huffman, used_size(header.huffman));
        std::memcpy(memory_ + at, &recent.tables, table_bytes);
    }
    if (needs_data) jpeg.data = memory_ + at + head_bytes, jpeg.begin = staged.data_begin, jpeg.end = staged.data_end;
    staged.tables = recent.offset, staged.table_owner = recent.owner;
    staged.passes = at + table_bytes, staged.points = staged.passes + pass_bytes;
    staged.data = jpeg.data ? jpeg.data - memory_ : 0;
    staged.cached = jpeg.cached_scan ? jpeg.cached_scan + staged.data_begin : 0;
    std::memcpy(memory_ + staged.passes, passes.data(), pass_bytes);
    for (int y = 0; y < mcus.height; ++y)
        std::copy_n(first + size_t(y) * frame.segments_x, row_points,
                    reinterpret_cast<SeekPoint*>(memory_ + staged.points) + size_t(y) * row_points);
    sample(index) = staged;
    return true;
}

uint8_t* UploadBuffer::add_pixels(int view, int row, const std::vector<Erasure>& erasures) {
    Sample& staged = sample(view * rows_ + row) = {};
    staged.kind = Sample::kPixels, staged.rounds.effects = 1;
    staged.data = used_.fetch_add(aligned(image_values(formats_[view])));
    set_erasures(staged, erasures);
    return memory_ + staged.data;
}

void UploadBuffer::add_nothing(int row) {
    for (int index = row; index < count_; index += rows_) sample(index) = {};
}

void UploadBuffer::seal() {
    uint32_t *segments = first_segments(memory_, count_), *tiles = first_tiles(memory_, count_);
    segments[0] = tiles[0] = 0;
    size_t at = 0;
    for (int index = 0; index < count_; ++index) {
        Sample& staged = sample(index);
        if (index % rows_ == 0 || at + staged.workspace_size > workspace_limit_)
            waves_.push_back({index, index, {}}), at = 0;
        staged.workspace = std::exchange(at, at + staged.workspace_size);
        segments[index + 1] = segments[index] + staged.segments_x * staged.mcus.height;
        tiles[index + 1] = tiles[index] + ceil_div(staged.window.width * staged.window.height, kTilePixels);
        Wave& wave = waves_.back();
        ++wave.last;
        wave.rounds.stages |= staged.rounds.stages, wave.rounds.tables |= staged.rounds.tables;
        wave.rounds.effects |= staged.rounds.effects;
    }
}

std::vector<Launch> UploadBuffer::launches(uint8_t* staging, uint8_t* scratch, uint8_t* out, const Mix& mix) const {
    const uint32_t *segments = first_segments(memory_, count_), *tiles = first_tiles(memory_, count_);
    std::vector<Launch> all;
    Batch batch{};
    auto launch = [&](KernelId kernel, int64_t blocks) {
        if (blocks) all.push_back({kernel, int(blocks), batch});
    };
    for (const auto& [first, last, rounds] : waves_) {
        const int view = first / rows_, blocks = (last - first) * pass_blocks(formats_[view]);
        batch = {staging,        scratch, out + view_offset(formats_, view, rows_), rows_, count_, first, last, 0,
                 formats_[view], mix};
        launch(kPrepare, (last - first) * kPrepareBlocks);
        launch(kDecodeSegments, ceil_div(int(segments[last] - segments[first]), kThreads));
        launch(kConvertColor, tiles[last] - tiles[first]);
        for (batch.round = kDevicePasses; batch.round--;) {
            if (rounds.tables >> batch.round & 1) launch(kCountLevels, blocks), launch(kBuildTables, last - first);
            if (rounds.stages >> batch.round & 1) launch(kRunStages, blocks);
            if (rounds.effects >> batch.round & 1) launch(kRunEffects, blocks);
        }
    }
    launch(kMixImages, (int64_t(mix.box.width) * mix.box.height * batch.format.channels + kThreads - 1) / kThreads);
    return all;
}

void run_on_host(const Launch& launch) {
    const auto decode = [](const Batch& batch, int block, int thread) {
        int16_t coefficients[64];
        decode_segments<1>(batch, block, thread, coefficients);
    };
    void (*const kernels[])(const Batch&, int, int) = {prepare,      decode,          convert_color,  count_levels,
                                                       build_tables, run_pass<false>, run_pass<true>, mix_images};
    for (int block = 0; block < launch.blocks; ++block)
        for (int thread = 0; thread < kThreads; ++thread) kernels[launch.kernel](launch.batch, block, thread);
}

}  // namespace recio
