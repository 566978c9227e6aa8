// The kernels that turn a staged batch (batch.cuh) into images, in launch order. Blocks have kThreads threads.
//
// Assumes: the host planned every window inside its image and sized each workspace. The compressed bytes and
//          the seek points are not trusted. Offsets are 64-bit because a batch can exceed 2 GiB.
// Matches: the C++ core, bit for bit. Threads never wait for each other, so the core can also run each kernel's body in
//          a loop, which is how it is tested without a GPU.
#include "pixels.cuh"

namespace recio {

RECIO_SHARED uint8_t* workspace_of(const Batch& batch, const Sample& sample) {
    return batch.scratch + uint64_t(batch.count) * kLookupSlotBytes + sample.workspace;
}

RECIO_SHARED uint16_t* lookups_of(const Batch& batch, const Sample& sample) {
    return reinterpret_cast<uint16_t*>(batch.scratch + uint64_t(sample.table_owner) * kLookupSlotBytes);
}

RECIO_SHARED const DevicePass* passes_of(const Batch& batch, const Sample& sample) {
    return reinterpret_cast<const DevicePass*>(batch.staging + sample.passes);
}

RECIO_SHARED const DevicePass& pass_of_round(const Batch& batch, const Sample& sample) {
    return passes_of(batch, sample)[sample.pass_count - 1 - batch.round];
}

template <typename T>
RECIO_SHARED void add_to(T& total, T amount) {
#ifdef __CUDACC_RTC__
    atomicAdd(&total, amount);
#else
    total += amount;
#endif
}

// The sample that item number `item` of the batch belongs to.
RECIO_SHARED int find_sample(const Batch& batch, const uint32_t* firsts, uint32_t item) {
    int low = batch.first, high = batch.last;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        (firsts[middle] <= item ? low : high) = middle;
    }
    return low;
}

// Launch: kPrepareBlocks blocks per sample.
// Writes: the Huffman look-up tables that the sample owns, the taps of its stages, and zeros for its levels.
RECIO_SHARED void prepare(const Batch& batch, int block, int thread) {
    constexpr int kStep = kPrepareBlocks * kThreads;
    const int index = batch.first + block / kPrepareBlocks, start = block % kPrepareBlocks * kThreads + thread;
    const Sample& sample = samples_of(batch.staging, batch.count)[index];
    if (sample.kind != Sample::kJpeg) return;
    const HuffmanSet& set = reinterpret_cast<const Tables*>(batch.staging + sample.tables)->huffman;
    for (int i = start; sample.table_owner == index && i < set.count << kDeviceLookupBits; i += kStep) {
        const int code = find_code(set.tables[i >> kDeviceLookupBits], uint16_t(i << (16 - kDeviceLookupBits)), 1);
        lookups_of(batch, sample)[i] = uint16_t(code >> 8 <= kDeviceLookupBits ? code : 0);
    }
    uint8_t* workspace = workspace_of(batch, sample);
    for (int p = 0; p < sample.pass_count; ++p) {
        const DevicePass& pass = passes_of(batch, sample)[p];
        const Rect& out = pass.out;
        for (int i = start; uses_table(pass.effect.kind) && i < int(sizeof(Levels) / 4); i += kStep)
            reinterpret_cast<uint32_t*>(workspace + pass.levels)[i] = 0;
        for (int i = start; !pass.effect.kind && i < out.width + out.height; i += kStep) {
            const int axis = i >= out.width, at = axis ? i - out.width : i;
            int32_t* taps = reinterpret_cast<int32_t*>(workspace + pass.taps[axis]);
            write_taps(pass.resample, axis, (axis ? out.y : out.x) + at, taps + at * pass.tap_strides[axis]);
        }
    }
}

// Launch: one thread per segment, whichever image it is in, so that a huge image holds nothing up.
// Writes: the segment's blocks of the sample's planes, or the sample's `failed` flag.
template <int Stride>
RECIO_SHARED void decode_segments(const Batch& batch, int block, int thread, int16_t* coefficients) {
    const uint32_t* firsts = first_segments(batch.staging, batch.count);
    const uint32_t segment = firsts[batch.first] + block * kThreads + thread;
    if (segment >= firsts[batch.last]) return;
    const int index = find_sample(batch, firsts, segment);
    const Sample& sample = samples_of(batch.staging, batch.count)[index];
    for (int k = 0; k < 64; ++k) coefficients[k * Stride] = 0;
    if (!decode_segment<Stride>(sample, segment - firsts[index], batch.staging, lookups_of(batch, sample),
                                workspace_of(batch, sample), coefficients))
        failed_flags(batch.staging)[index % batch.rows] = 1;
}

// Launch: one block per kTilePixels of each sample's first window.
// Writes: every pixel of that window, upsampled, converted and turned.
RECIO_SHARED void convert_color(const Batch& batch, int block, int thread) {
    const uint32_t* firsts = first_tiles(batch.staging, batch.count);
    const uint32_t tile = firsts[batch.first] + block;
    const int index = find_sample(batch, firsts, tile);
    const Sample& sample = samples_of(batch.staging, batch.count)[index];
    const Rect window = sample.window;
    uint8_t* workspace = workspace_of(batch, sample);
    const int start = (tile - firsts[index]) * kTilePixels,
              end = lesser(start + kTilePixels, window.width * window.height);
    for (int at = start + thread; at < end; at += kThreads)
        reinterpret_cast<uint32_t*>(workspace + sample.pixels)[at] =
            decoded_pixel(sample, workspace, window.x + at % window.width, window.y + at / window.width);
}

// The next three run once for each round in which a sample needs them.

// Launch: pass_blocks(format) blocks per sample.
// Adds:   the levels of the pass's input.
RECIO_SHARED void count_levels(const Batch& batch, int block, int thread) {
    const int blocks = pass_blocks(batch.format);
    const Sample& sample = samples_of(batch.staging, batch.count)[batch.first + block / blocks];
    if (!(sample.rounds.tables >> batch.round & 1)) return;
    const DevicePass& pass = pass_of_round(batch, sample);
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace_of(batch, sample) + pass.input);
    Levels& levels = *reinterpret_cast<Levels*>(workspace_of(batch, sample) + pass.levels);
    const bool gray = pass.effect.kind == kContrast;
    unsigned long long sum = 0;
    for (int at = block % blocks * kThreads + thread; at < pass.in.width * pass.in.height; at += blocks * kThreads) {
        const uint32_t pixel = in[at];
        sum += gray_of(channel_of(pixel, 0), channel_of(pixel, 1), channel_of(pixel, 2));
        for (int c = 0; !gray && c < 3; ++c) add_to(levels.counts[c][channel_of(pixel, c)], 1u);
    }
    if (gray) add_to(levels.gray_sum, sum);
}

// Launch: one block per sample, of which one thread works per channel.
// Writes: the tables, or the mean, of the pass's levels.
RECIO_SHARED void build_tables(const Batch& batch, int block, int thread) {
    const Sample& sample = samples_of(batch.staging, batch.count)[batch.first + block];
    if (thread >= 3 || !(sample.rounds.tables >> batch.round & 1)) return;
    const DevicePass& pass = pass_of_round(batch, sample);
    Levels& levels = *reinterpret_cast<Levels*>(workspace_of(batch, sample) + pass.levels);
    const int pixels = pass.in.width * pass.in.height;
    if (pass.effect.kind != kContrast) return build_table(pass.effect, levels, thread, pixels);
    if (thread == 0) levels.gray_mean = mean_level(levels.gray_sum, pixels);
}

// Launch: pass_blocks(format) blocks per sample. Stages and effects are two kernels, to spare registers.
// Writes: the next pass's input or, in round 0, every value of the sample's image in `out`.
template <bool Effects>
RECIO_SHARED void run_pass(const Batch& batch, int block, int thread) {
    const Format& format = batch.format;
    const int blocks = pass_blocks(format), index = batch.first + block / blocks;
    const Sample& sample = samples_of(batch.staging, batch.count)[index];
    if (!((Effects ? sample.rounds.effects : sample.rounds.stages) >> batch.round & 1)) return;
    uint8_t* image = batch.out + index % batch.rows * image_values(format) * element_size(format.dtype);
    const int start = block % blocks * kThreads + thread, step = blocks * kThreads, erasures = sample.erasure_count;
    if (Effects && sample.kind == Sample::kPixels) {
        for (int at = start, pixels = format.width * format.height; at < pixels; at += step) {
            uint32_t pixel = 0;
            for (int c = 0; c < format.channels; ++c)
                pixel |= batch.staging[sample.data + uint64_t(c) * pixels + at] << (8 * c);
            store_pixel(format, sample, erasures, image, at % format.width, at / format.width, pixel);
        }
        return;
    }
    uint8_t* workspace = workspace_of(batch, sample);
    const DevicePass pass = pass_of_round(batch, sample);  // a copy, which the stores cannot alias
    for (int at = start, width = pass.out.width; at < width * pass.out.height; at += step) {
        const int x = at % width, y = at / width;
        const uint32_t pixel = Effects ? effect_pixel(pass, workspace, x, y) : stage_pixel(pass, workspace, x, y);
        if (batch.round)
            reinterpret_cast<uint32_t*>(workspace + pass.output)[at] = pixel;
        else
            store_pixel(format, sample, erasures, image, x, y, pixel);
    }
}

// Launch: one thread per value of the mix's box, after every wave of the view.
// Writes: that value in all images, in place: the thread carries each image's old value on to the next.
RECIO_SHARED void mix_images(const Batch& batch, int block, int thread) {
    const Format& format = batch.format;
    const Rect& box = batch.mix.box;
    const int64_t item = int64_t(block) * kThreads + thread, pixels = box.width * box.height;
    if (item >= pixels * format.channels) return;
    const int channel = int(format.interleaved ? item % format.channels : item / pixels);
    const int pixel = int(format.interleaved ? item / format.channels : item % pixels);
    const uint64_t first =
        value_index(format, (box.y + pixel / box.width) * format.width + box.x + pixel % box.width, channel);
    const uint64_t stride = image_values(format);
    float before = load_value(format.dtype, batch.out, first + (batch.rows - 1) * stride);
    for (int row = 0; row < batch.rows; ++row) {
        const float value = load_value(format.dtype, batch.out, first + row * stride);
        store_value(format.dtype, batch.out, first + row * stride, mixed_value(batch.mix.own, value, before));
        before = value;
    }
}

}  // namespace recio

#ifdef __CUDACC_RTC__
#define RECIO_KERNEL(name, body)                                                        \
    __global__ void __launch_bounds__(recio::kThreads) name(const recio::Batch batch) { \
        recio::body(batch, blockIdx.x, threadIdx.x);                                    \
    }

RECIO_KERNEL(prepare, prepare)
RECIO_KERNEL(convert_color, convert_color)
RECIO_KERNEL(count_levels, count_levels)
RECIO_KERNEL(build_tables, build_tables)
RECIO_KERNEL(run_stages, run_pass<false>)
RECIO_KERNEL(run_effects, run_pass<true>)
RECIO_KERNEL(mix_images, mix_images)

__global__ void __launch_bounds__(recio::kThreads) decode_segments(const recio::Batch batch) {
    __shared__ int16_t coefficients[64 * recio::kThreads];
    recio::decode_segments<recio::kThreads>(batch, blockIdx.x, threadIdx.x, coefficients + threadIdx.x);
}
#endif
