#include "decode/engine/upload_buffer.hpp"

#include <algorithm>
#include <utility>

#include "decode/pixels/rows.hpp"
#include "kernels/decode.cu"

namespace recio {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kViewAlignment = 256;

size_t aligned(size_t bytes) { return round_up(bytes, kAlignment); }
size_t descriptor_bytes(int count) { return aligned(samples_offset(count) + count * sizeof(Sample)); }
size_t finished_pixel_bytes(const Format& format) { return aligned(image_values(format)); }
size_t packed_pixel_bytes(const Rect& window) { return size_t(window.width) * window.height * sizeof(uint32_t); }

void set_erasures(Sample& sample, const std::vector<Erasure>& erasures) {
    sample.erasure_count = lesser(int(erasures.size()), kMaxErasures);
    std::copy_n(erasures.begin(), sample.erasure_count, sample.erasures);
}

// Places the sample's planes and its passes' memory in its workspace, and notes the rounds that it needs.
std::vector<DevicePass> lay_out_workspace(Sample& sample, const std::vector<Pass>& plan) {
    sample.workspace_size = 0;
    auto allocate = [&](size_t bytes) {
        const size_t offset = sample.workspace_size;
        sample.workspace_size += aligned(bytes);
        return offset;
    };

    for (int component = 0; component < sample.frame.components; ++component) {
        const size_t height = size_t(sample.mcus.height) * 8 * (component ? 1 : sample.frame.sampling_y);
        sample.planes[component] = allocate(plane_stride(sample, component) * height);
    }

    // Each pass reads one of two buffers and writes the other.
    size_t buffer_bytes[2] = {};
    for (size_t number = 0; number < plan.size(); ++number)
        buffer_bytes[number % 2] = std::max(buffer_bytes[number % 2], packed_pixel_bytes(plan[number].in));
    const size_t buffers[2] = {allocate(buffer_bytes[0]), allocate(buffer_bytes[1])};
    sample.pixels = buffers[0];

    sample.pass_count = int(plan.size());
    std::vector<DevicePass> passes(plan.size());
    for (size_t number = 0; number < plan.size(); ++number) {
        DevicePass& pass = passes[number];
        static_cast<Pass&>(pass) = plan[number];
        pass.input = buffers[number % 2];
        pass.output = buffers[1 - number % 2];
        const uint64_t round_bit = uint64_t(1) << (plan.size() - 1 - number);
        if (is_effect(pass)) {
            sample.rounds.effects |= round_bit;
        } else {
            sample.rounds.resamples |= round_bit;
            pass.tap_strides[0] = kTapsWords + max_taps(pass.resample.x, filter_of(pass.resample));
            pass.tap_strides[1] = kTapsWords + max_taps(pass.resample.y, filter_of(pass.resample));
            pass.taps[0] = allocate(size_t(pass.out.width) * pass.tap_strides[0] * sizeof(int32_t));
            pass.taps[1] = allocate(size_t(pass.out.height) * pass.tap_strides[1] * sizeof(int32_t));
        }
        if (uses_levels(pass.effect.kind)) {
            sample.rounds.levels |= round_bit;
            pass.levels = allocate(sizeof(Levels));
        }
    }
    return passes;
}

// Returns the number, among all of the image's seek points, of the first one that a row of the sample's MCUs needs.
size_t first_point_of_row(const Sample& sample, int row) {
    const Frame& frame = sample.frame;
    return size_t(sample.mcus.y + row) * frame.segments_x + sample.mcus.x / frame.segment_mcus;
}

const SeekPoint* points_of_row(const StagedJpeg& jpeg, const Sample& sample, int row) {
    return jpeg.points + first_point_of_row(sample, row);
}

// Chooses the bytes of the scan to upload: those of the sample's rows of MCUs, or else all of them.
void choose_scan_bytes(Sample& sample, const StagedJpeg& jpeg, bool whole_scan) {
    const SeekPoint last = whole_scan ? jpeg.points[size_t(sample.frame.mcus_y) * sample.frame.segments_x]
                                      : points_of_row(jpeg, sample, sample.mcus.height - 1)[sample.segments_x];
    sample.data_begin = whole_scan ? 0 : point_position(*points_of_row(jpeg, sample, 0)) / 8;
    sample.data_end = (point_position(last) + 7) / 8 + 1;  // One more byte tells a last 0xFF from a marker.
}

// Returns how many seek points need room beside the sample.
size_t points_to_hold(const Sample& sample, const StagedJpeg& jpeg) {
    if (jpeg.points) return size_t(sample.segments_x + 1) * sample.mcus.height;
    return sample.search.rows ? size_t(sample.frame.segments_x) * sample.search.rows + 1 : 0;
}

// Tells the sample where its seek points are. `offset` is that of their room in `upload`.
void place_points(Sample& sample, StagedJpeg& jpeg, uint8_t* upload, size_t offset) {
    if (!jpeg.points) {
        if (sample.search.rows) {
            sample.search.points = offset;
            jpeg.found_points = offset;
        }
        sample.points = jpeg.found_points + first_point_of_row(sample, 0) * sizeof(SeekPoint);
        sample.point_stride = sample.frame.segments_x;
        return;
    }
    sample.points = offset;
    sample.point_stride = sample.segments_x + 1;
    SeekPoint* points = reinterpret_cast<SeekPoint*>(upload + offset);
    for (int y = 0; y < sample.mcus.height; ++y)
        std::copy_n(points_of_row(jpeg, sample, y), sample.point_stride, points + size_t(y) * sample.point_stride);
}

bool components_share_codes(const JpegHeader& header, int first, int second) {
    const auto are_same = [&](const uint8_t* indices) {
        const HuffmanTable* tables = header.huffman.tables;
        return std::memcmp(&tables[indices[first]], &tables[indices[second]], sizeof(HuffmanTable)) == 0;
    };
    return are_same(header.frame.dc_table) && are_same(header.frame.ac_table);
}

template <void (*Kernel)(const Batch&, int block, int thread)>
void run_threads(const Batch& batch, int block) {
    for (int thread = 0; thread < kThreads; ++thread) Kernel(batch, block, thread);
}

template <typename Shared, void (*Kernel)(const Batch&, int block, Shared&)>
void run_block(const Batch& batch, int block) {
    Shared shared;
    Kernel(batch, block, shared);
}

void decode_one_segment(const Batch& batch, int block, int thread) {
    int16_t coefficients[64];
    decode_segments<1>(batch, block, thread, coefficients);
}

size_t quant_bytes(const JpegHeader& header) { return header.frame.components * sizeof header.quant[0]; }

bool has_tables(const JpegHeader& header, const Tables& tables) {
    return same_tables(header.huffman, tables.huffman) &&
           std::memcmp(header.quant, tables.quant, quant_bytes(header)) == 0;
}

}  // namespace

bool suits_search(const JpegHeader& header, size_t scan_size) {
    const Frame& frame = header.frame;
    // The walker refuses a scan that is too short for its MCUs, even if the wanted rows are there.
    if (scan_size > kMaxScanBytes || size_t(frame.mcus_x) * frame.mcus_y > 4 * scan_size) return false;
    // If all blocks have the same codes, a walk that is wrong about which one starts an MCU never finds out.
    return frame.components == 1 || !components_share_codes(header, 0, 1) || !components_share_codes(header, 0, 2);
}

size_t lay_out_search(uint8_t* buffer, int count) {
    uint32_t* spans = first_spans(buffer, count);
    spans[0] = 0;
    size_t bytes = 0;
    for (int index = 0; index < count; ++index) {
        Sample& sample = samples_of(buffer, count)[index];
        const int chunks = sample.search.rows ? chunk_count(sample.data_end) : 0;
        sample.search.chunks = bytes;
        bytes += size_t(chunks) * kSearchBytesPerChunk;
        spans[index + 1] = spans[index] + ceil_div(chunks, kThreads);
    }
    return bytes;
}

std::vector<Launch> launches_of_search(uint8_t* buffer, int rows, int count, uint8_t* upload, uint8_t* search_memory) {
    const int spans = int(first_spans(buffer, count)[count]);
    if (!spans) return {};
    Batch batch{};
    batch.upload = upload;
    batch.scratch = search_memory;
    batch.rows = rows;
    batch.count = count;
    batch.last = count;
    return {{kGuessChunks, spans, batch}, {kJoinChunks, count, batch}, {kWritePoints, spans, batch}};
}

size_t view_offset(const std::vector<Format>& formats, size_t view, int rows) {
    size_t offset = 0;
    for (size_t earlier = 0; earlier < view; ++earlier)
        offset = round_up(offset, kViewAlignment) + rows * image_bytes(formats[earlier]);
    return view < formats.size() ? round_up(offset, kViewAlignment) : offset;
}

size_t UploadBuffer::least_capacity(int rows, const std::vector<Format>& formats) {
    size_t size = descriptor_bytes(rows * int(formats.size()));
    for (const Format& format : formats) size += rows * finished_pixel_bytes(format);
    return size;
}

size_t UploadBuffer::most_search_bytes(size_t capacity, int rows) {
    return (capacity / kChunkBytes + rows) * kSearchBytesPerChunk;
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
        throw std::invalid_argument("this batch cannot be uploaded from this memory");
    std::fill_n(failed_flags(memory), rows, 0);
}

bool UploadBuffer::take_room(int view, size_t size, size_t& offset) {
    // The sample gives up the room that was kept for its finished pixels.
    const int64_t excess = int64_t(size) - int64_t(finished_pixel_bytes(formats_[view]));
    int64_t spare = spare_;
    do {
        if (spare < excess) return false;
    } while (!spare_.compare_exchange_weak(spare, spare - excess));
    offset = used_.fetch_add(size);
    return true;
}

Refusal UploadBuffer::add_jpeg(int view, int row, StagedJpeg& jpeg, const Plan& plan, Recent& recent) {
    if (plan.passes().size() > kDevicePasses) return Refusal::steps;
    const JpegHeader& header = *jpeg.header;
    const Frame& frame = header.frame;
    const int index = view * rows_ + row;

    Sample sample{};
    sample.kind = Sample::kJpeg;
    sample.color = jpeg.color;
    sample.orientation = jpeg.orientation;
    sample.frame = frame;
    sample.window = plan.window();
    sample.mcus = mcus_under(frame, stored_window(sample.window, frame.width, frame.height, jpeg.orientation));
    sample.segments_x = ceil_div(sample.mcus.width, frame.segment_mcus);
    set_erasures(sample, plan.erasures);
    const bool has_several_views = formats_.size() > 1;  // They share one copy of the whole scan, and one search.
    if (jpeg.points) {
        choose_scan_bytes(sample, jpeg, has_several_views);
    } else {
        sample.data_end = uint32_t(jpeg.scan_size);
        if (!jpeg.found_points)
            sample.search.rows = has_several_views ? frame.mcus_y : sample.mcus.y + sample.mcus.height;
    }
    const std::vector<DevicePass> passes = lay_out_workspace(sample, plan.passes());
    if (sample.data_begin >= sample.data_end || sample.data_end > jpeg.scan_size) return Refusal::points;
    if (sample.workspace_size > workspace_limit_) return Refusal::scratch_memory;

    // The sample's room holds its tables, its passes, its seek points and then its part of the scan.
    // An owner's look-up tables are built in its own wave, so only a later sample can share them.
    const bool shares_tables = recent.owner >= 0 && recent.owner < index && has_tables(header, recent.tables);
    const bool needs_data = !jpeg.cached_scan && !jpeg.data;
    const size_t table_bytes = shares_tables ? 0 : round_up(offsetof(Tables, huffman) + used_size(header.huffman), 8);
    const size_t pass_bytes = passes.size() * sizeof(DevicePass);
    const size_t point_bytes = points_to_hold(sample, jpeg) * sizeof(SeekPoint);
    const size_t head_bytes = aligned(table_bytes + pass_bytes + point_bytes);
    const size_t guard_bytes = sample.search.rows ? sizeof kScanGuard : 0;
    const size_t data_bytes = needs_data ? aligned(sample.data_end - sample.data_begin + guard_bytes) : 0;
    size_t offset;
    if (!take_room(view, head_bytes + data_bytes, offset)) return Refusal::upload_memory;

    if (!shares_tables) {
        recent.offset = offset;
        recent.owner = index;
        std::memcpy(recent.tables.quant, header.quant, quant_bytes(header));
        std::memcpy(&recent.tables.huffman, &header.huffman, used_size(header.huffman));
        std::memcpy(memory_ + offset, &recent.tables, table_bytes);
    }
    sample.tables = recent.offset;
    sample.table_owner = recent.owner;

    sample.passes = offset + table_bytes;
    std::memcpy(memory_ + sample.passes, passes.data(), pass_bytes);

    place_points(sample, jpeg, memory_, sample.passes + pass_bytes);

    if (needs_data) {
        jpeg.data = memory_ + offset + head_bytes;
        jpeg.begin = sample.data_begin;
        jpeg.end = sample.data_end;
        std::copy_n(kScanGuard, guard_bytes, jpeg.data + (jpeg.end - jpeg.begin));
    }
    sample.data = jpeg.data ? jpeg.data - memory_ : 0;
    sample.cached = jpeg.cached_scan ? jpeg.cached_scan + sample.data_begin : 0;
    sample_at(index) = sample;
    return Refusal::none;
}

uint8_t* UploadBuffer::add_pixels(int view, int row, const std::vector<Erasure>& erasures) {
    Sample& sample = sample_at(view * rows_ + row);
    sample = {};
    sample.kind = Sample::kPixels;
    sample.rounds.effects = 1;  // That kernel stores finished pixels, in round 0.
    sample.data = used_.fetch_add(finished_pixel_bytes(formats_[view]));
    set_erasures(sample, erasures);
    return memory_ + sample.data;
}

void UploadBuffer::add_nothing(int row) {
    for (int index = row; index < count_; index += rows_) sample_at(index) = {};
}

void UploadBuffer::seal() {
    search_bytes_ = lay_out_search(memory_, count_);
    uint32_t* segments = first_segments(memory_, count_);
    uint32_t* tiles = first_tiles(memory_, count_);
    segments[0] = 0;
    tiles[0] = 0;
    size_t wave_bytes = 0;
    for (int index = 0; index < count_; ++index) {
        Sample& sample = sample_at(index);
        const bool starts_view = index % rows_ == 0;
        if (starts_view || wave_bytes + sample.workspace_size > workspace_limit_) {
            waves_.push_back({index, index, {}});
            wave_bytes = 0;
        }
        sample.workspace = wave_bytes;
        wave_bytes += sample.workspace_size;
        segments[index + 1] = segments[index] + sample.segments_x * sample.mcus.height;
        tiles[index + 1] = tiles[index] + ceil_div(sample.window.width * sample.window.height, kTilePixels);

        Wave& wave = waves_.back();
        ++wave.last;
        wave.rounds.resamples |= sample.rounds.resamples;
        wave.rounds.levels |= sample.rounds.levels;
        wave.rounds.effects |= sample.rounds.effects;
    }
}

std::vector<Launch> UploadBuffer::search_launches(uint8_t* upload, uint8_t* search_memory) const {
    return launches_of_search(memory_, rows_, count_, upload, search_memory);
}

std::vector<Launch> UploadBuffer::launches(uint8_t* upload, uint8_t* scratch, uint8_t* out, const Mix& mix) const {
    const uint32_t* segments = first_segments(memory_, count_);
    const uint32_t* tiles = first_tiles(memory_, count_);
    Batch batch{};
    batch.upload = upload;
    batch.scratch = scratch;
    batch.rows = rows_;
    batch.count = count_;
    batch.mix = mix;

    std::vector<Launch> all;
    auto launch = [&](KernelId kernel, int64_t blocks) {
        if (blocks) all.push_back({kernel, int(blocks), batch});
    };
    for (const Wave& wave : waves_) {
        const int view = wave.first / rows_;
        const int samples = wave.last - wave.first;
        batch.out = out + view_offset(formats_, view, rows_);
        batch.format = formats_[view];
        batch.first = wave.first;
        batch.last = wave.last;
        batch.round = 0;
        launch(kPrepare, samples * kPrepareBlocks);
        launch(kDecodeSegments, ceil_div(int(segments[wave.last] - segments[wave.first]), kThreads));
        launch(kConvertColor, tiles[wave.last] - tiles[wave.first]);

        const int blocks = samples * pass_blocks(batch.format);
        for (int round = kDevicePasses - 1; round >= 0; --round) {
            batch.round = round;
            if (in_round(wave.rounds.levels, round)) {
                launch(kCountLevels, blocks);
                launch(kBuildTables, samples);
            }
            if (in_round(wave.rounds.resamples, round)) launch(kRunResamples, blocks);
            if (in_round(wave.rounds.effects, round)) launch(kRunEffects, blocks);
        }
    }
    // A batch that is mixed has only one view.
    const int64_t mixed_values = int64_t(mix.box.width) * mix.box.height * batch.format.channels;
    launch(kMixImages, (mixed_values + kThreads - 1) / kThreads);
    return all;
}

void run_on_host(const Launch& launch) {
    // These are in the order of KernelId.
    using BlockRunner = void (*)(const Batch&, int block);
    const BlockRunner runners[] = {
        run_block<HopTables, guess_chunks>,
        run_block<Joining, join_chunks>,
        run_block<HopTables, write_points>,
        run_threads<prepare>,
        run_threads<decode_one_segment>,
        run_threads<convert_color>,
        run_threads<count_levels>,
        run_threads<build_tables>,
        run_block<ResampleTile, run_resamples>,
        run_threads<run_effects>,
        run_threads<mix_images>,
    };
    for (int block = 0; block < launch.blocks; ++block) runners[launch.kernel](launch.batch, block);
}

}  // namespace recio
