// The kernels that turn an upload buffer (batch.cuh) into images, in launch order.
//
// Launch:  blocks of kThreads threads, unless a kernel says otherwise.
// Assumes: the host planned every window inside its image and sized each workspace. The compressed bytes and
//          the seek points are not trusted. Offsets are 64-bit because a batch can exceed 2 GiB.
// Matches: the C++ core, bit for bit. Threads wait for each other only at the end of an `each_thread`, so the core
//          can also run each kernel in a loop, which is how it is tested without a GPU.
#include "pixels.cuh"
#include "walk.cuh"

namespace recio {

RECIO_SHARED const Sample& sample_at(const Batch& batch, int index) {
    return samples_of(batch.upload, batch.count)[index];
}

RECIO_SHARED uint8_t* workspace_of(const Batch& batch, const Sample& sample) {
    return batch.scratch + uint64_t(batch.count) * kLookupSlotBytes + sample.workspace;
}

RECIO_SHARED uint16_t* lookups_of(const Batch& batch, const Sample& sample) {
    return reinterpret_cast<uint16_t*>(batch.scratch + uint64_t(sample.table_owner) * kLookupSlotBytes);
}

RECIO_SHARED const DevicePass* passes_of(const Batch& batch, const Sample& sample) {
    return reinterpret_cast<const DevicePass*>(batch.upload + sample.passes);
}

RECIO_SHARED const DevicePass& pass_of_round(const Batch& batch, const Sample& sample) {
    return passes_of(batch, sample)[sample.pass_count - 1 - batch.round];
}

// Returns the total as it was before.
template <typename T>
RECIO_SHARED T add_to(T& total, T amount) {
#ifdef __CUDACC_RTC__
    return atomicAdd(&total, amount);
#else
    total += amount;
    return total - amount;
#endif
}

RECIO_SHARED void lower_to(int& least, int value) {
#ifdef __CUDACC_RTC__
    atomicMin(&least, value);
#else
    least = lesser(least, value);
#endif
}

// Runs one phase of a kernel whose threads work together, and waits until the whole block has done so. The code
// between phases must take the same course in all threads and write no memory, since the host runs it only once.
template <int Threads, typename Phase>
RECIO_SHARED void each_thread(Phase phase) {
#ifdef __CUDACC_RTC__
    phase(int(threadIdx.x));
    __syncthreads();
#else
    for (int thread = 0; thread < Threads; ++thread) phase(thread);
#endif
}

// Returns the sample that a span, a segment or a tile belongs to. `firsts` has the number of each sample's first one.
RECIO_SHARED int find_sample(const Batch& batch, const uint32_t* firsts, uint32_t item) {
    int low = batch.first;
    int high = batch.last;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (firsts[middle] <= item) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// The first three find the seek points of the images that have none, in the way that walk.cuh describes.

// This is a phase of its own, in which the block fills `tables`.
template <int Threads>
RECIO_SHARED Scan open_scan(const Batch& batch, const Sample& sample, HopTables& tables) {
    const HuffmanSet& set = reinterpret_cast<const Tables*>(batch.upload + sample.tables)->huffman;
    each_thread<Threads>([&](int thread) { load_hops(tables, set, thread, Threads); });
    return make_scan(batch.upload + sample.data, sample.data_end, sample.frame, set, tables);
}

RECIO_SHARED Chunk* chunks_of(const Batch& batch, const Sample& sample) {
    return reinterpret_cast<Chunk*>(batch.scratch + sample.search.chunks);
}

// Calls `work` with the sample's number, its scan and a chunk's number, for each chunk of the block's span.
template <typename Work>
RECIO_SHARED void each_chunk(const Batch& batch, int block, HopTables& tables, Work work) {
    const uint32_t* firsts = first_spans(batch.upload, batch.count);
    const uint32_t span = firsts[batch.first] + block;
    const int index = find_sample(batch, firsts, span);
    const Scan scan = open_scan<kThreads>(batch, sample_at(batch, index), tables);
    each_thread<kThreads>([&](int thread) {
        const int chunk = (span - firsts[index]) * kThreads + thread;
        if (chunk < chunk_count(scan.size)) work(index, scan, chunk);
    });
}

// Walks every chunk from a guess, and counts its markers.
//
// Launch:  one block for each span, and one thread for each chunk.
// Reads:   the scan, from kRunUpBytes before the chunk to the end of its last MCU, and the sample's Huffman tables.
// Writes:  every Chunk, exactly once.
RECIO_SHARED void guess_chunks(const Batch& batch, int block, HopTables& tables) {
    each_chunk(batch, block, tables, [&](int index, const Scan& scan, int chunk) {
        chunks_of(batch, sample_at(batch, index))[chunk] = guess_chunk(scan, chunk);
    });
}

constexpr int kWarpThreads = 32;
constexpr int kSummingThreads = 64;

// What the threads of `join_chunks` share.
struct Joining {
    HopTables tables;
    int last_chunk;  // Whatever follows the end of the scan need not join up.
    int listed;      // the chunks that have been listed for another walk, in all sweeps so far
    Progress totals[kSummingThreads];
};

// Walks again each chunk that was not entered where the one before it ended, until there is none or the turns are up.
RECIO_SHARED void walk_until_joined(const Scan& scan, Chunk* chunks, int* pending, Joining& shared) {
    int turns_left = kLeastTurns + kTurnsPerSpan * (shared.last_chunk / kThreads);
    int walked = 0;
    while (turns_left > 0) {
        each_thread<kJoinThreads>([&](int thread) {
            for (int number = 1 + thread; number <= shared.last_chunk; number += kJoinThreads) {
                if (chunks[number].entry == chunks[number - 1].exit) continue;
                chunks[number].entry = chunks[number - 1].exit;
                pending[add_to(shared.listed, 1) - walked] = number;
            }
        });
        const int count = shared.listed - walked;
        if (!count) return;
        each_thread<kJoinThreads>([&](int thread) {
            // The threads of a warp hold each other up, so every warp gets a chunk before any gets a second one.
            const int first_item = thread % kWarpThreads * (kJoinThreads / kWarpThreads) + thread / kWarpThreads;
            for (int item = first_item; item < count; item += kJoinThreads) {
                Chunk& chunk = chunks[pending[item]];
                chunk.exit = walk_loosely(scan, chunk.entry, chunk_begin(scan, pending[item] + 1), chunk.progress);
            }
        });
        walked += count;
        turns_left -= ceil_div(count, kJoinThreads);
    }
}

// Makes an image's chunks join up, and works out the decoder's state at the start of each.
//
// Launch:  one block of kJoinThreads for each sample, which share each loop. It leaves if there is no search.
// Reads:   the sample's Chunks, and the scan bytes of those whose guess was wrong.
// Writes:  the Chunks, each with the progress of all before it, and the row's `failed` flag if a marker is missing.
//          Chunks that still do not join up are left for `write_points` to find.
RECIO_SHARED void join_chunks(const Batch& batch, int block, Joining& shared) {
    const int index = batch.first + block;
    const Sample& sample = sample_at(batch, index);
    if (!sample.search.rows) return;
    const Scan scan = open_scan<kJoinThreads>(batch, sample, shared.tables);
    Chunk* chunks = chunks_of(batch, sample);
    const int count = chunk_count(scan.size);

    each_thread<kJoinThreads>([&](int thread) {
        if (thread) return;
        shared.last_chunk = count - 1;
        shared.listed = 0;
    });
    each_thread<kJoinThreads>([&](int thread) {
        for (int number = thread; number < count; number += kJoinThreads)
            if (chunks[number].ends_scan) lower_to(shared.last_chunk, number);
    });
    walk_until_joined(scan, chunks, reinterpret_cast<int*>(chunks + count), shared);

    // Some threads each add up a run of chunks, and then go through it again from the total of the runs before it.
    const int run = ceil_div(count, kSummingThreads);
    each_thread<kJoinThreads>([&](int thread) {
        if (thread >= kSummingThreads) return;
        Progress total{};
        for (int number = thread * run; number < lesser((thread + 1) * run, count); ++number)
            total = followed_by(total, chunks[number].progress);
        shared.totals[thread] = total;
    });
    each_thread<kJoinThreads>([&](int thread) {
        if (thread >= kSummingThreads) return;
        Progress total{};
        for (int earlier = 0; earlier < thread; ++earlier) total = followed_by(total, shared.totals[earlier]);
        for (int number = thread * run; number < lesser((thread + 1) * run, count); ++number) {
            const Progress own = chunks[number].progress;
            chunks[number].progress = total;
            total = followed_by(total, own);
        }
        const bool lacks_marker = thread == kSummingThreads - 1 && total.markers <= restarts_due(sample.frame);
        if (lacks_marker) failed_flags(batch.upload)[index % batch.rows] = 1;
    });
}

// Walks the wanted rows once more to write their seek points, and checks the markers of the whole scan.
//
// Launch:  one block for each span, and one thread for each chunk.
// Reads:   the thread's Chunk and the next one, the chunk's bytes, and the sample's Huffman tables.
// Writes:  the points of `search.rows` rows and one more, or else the row's `failed` flag.
// Matches: Walker::walk. Unless the flag is set, that accepts the scan too, and gives the same points.
RECIO_SHARED void write_points(const Batch& batch, int block, HopTables& tables) {
    each_chunk(batch, block, tables, [&](int index, const Scan& scan, int chunk) {
        const Sample& sample = sample_at(batch, index);
        const Chunk* chunks = chunks_of(batch, sample);
        SeekPoint* points = reinterpret_cast<SeekPoint*>(batch.upload + sample.search.points);
        const uint32_t markers_before = chunks[chunk].progress.markers;
        const bool may_have_markers =
            chunk + 1 == chunk_count(scan.size) || chunks[chunk + 1].progress.markers != markers_before;
        if ((may_have_markers && !has_right_markers(scan, chunk, markers_before)) ||
            !walk_strictly(scan, chunks, chunk, sample.search.rows, points))
            failed_flags(batch.upload)[index % batch.rows] = 1;
    });
}

// Works out what the later kernels look up.
//
// Launch:  kPrepareBlocks blocks for each sample, whose threads share each loop.
// Reads:   the sample's Huffman tables and its passes.
// Writes:  the look-up tables that the sample owns, the taps of its resamples, and zeros for its Levels.
RECIO_SHARED void prepare(const Batch& batch, int block, int thread) {
    constexpr int kStride = kPrepareBlocks * kThreads;
    const int index = batch.first + block / kPrepareBlocks;
    const int start = block % kPrepareBlocks * kThreads + thread;
    const Sample& sample = sample_at(batch, index);
    if (sample.kind != Sample::kJpeg) return;

    const HuffmanSet& set = reinterpret_cast<const Tables*>(batch.upload + sample.tables)->huffman;
    if (sample.table_owner == index) {
        for (int entry = start; entry < set.count << kDeviceLookupBits; entry += kStride) {
            const HuffmanTable& table = set.tables[entry >> kDeviceLookupBits];
            lookups_of(batch, sample)[entry] = uint16_t(find_short_code(table, entry, kDeviceLookupBits));
        }
    }

    uint8_t* workspace = workspace_of(batch, sample);
    for (int number = 0; number < sample.pass_count; ++number) {
        const DevicePass& pass = passes_of(batch, sample)[number];
        if (uses_levels(pass.effect.kind)) {
            for (int word = start; word < int(sizeof(Levels) / 4); word += kStride)
                reinterpret_cast<uint32_t*>(workspace + pass.levels)[word] = 0;
        }
        if (is_effect(pass)) continue;
        const Rect& out = pass.out;
        for (int line = start; line < out.width + out.height; line += kStride) {  // the columns, and then the rows
            const int axis = line >= out.width;
            const int at = axis ? line - out.width : line;
            int32_t* taps = reinterpret_cast<int32_t*>(workspace + pass.taps[axis]);
            write_taps(pass.resample, axis, (axis ? out.y : out.x) + at, taps + at * pass.tap_strides[axis]);
        }
    }
}

// Decodes the Huffman stream and runs the inverse DCT.
//
// Launch:  one thread for each segment, whichever image it is in, so that a huge image holds nothing up.
// Reads:   the segment's two seek points and the scan bytes between them, and the sample's look-up tables.
// Writes:  the segment's blocks of the sample's planes, or else the `failed` flag of the sample's row.
// Assumes: `coefficients` is this thread's own: 64 values, `Stride` apart.
template <int Stride>
RECIO_SHARED void decode_segments(const Batch& batch, int block, int thread, int16_t* coefficients) {
    const uint32_t* firsts = first_segments(batch.upload, batch.count);
    const uint32_t segment = firsts[batch.first] + block * kThreads + thread;
    if (segment >= firsts[batch.last]) return;
    const int index = find_sample(batch, firsts, segment);
    const Sample& sample = sample_at(batch, index);
    for (int k = 0; k < 64; ++k) coefficients[k * Stride] = 0;
    if (!decode_segment<Stride>(sample, segment - firsts[index], batch.upload, lookups_of(batch, sample),
                                workspace_of(batch, sample), coefficients))
        failed_flags(batch.upload)[index % batch.rows] = 1;
}

// Upsamples the chroma, converts to the sample's colours, and applies its EXIF orientation.
//
// Launch:  one block for each kTilePixels of each sample's window.
// Reads:   the sample's planes.
// Writes:  every pixel of the window, exactly once, at `sample.pixels`.
RECIO_SHARED void convert_color(const Batch& batch, int block, int thread) {
    const uint32_t* firsts = first_tiles(batch.upload, batch.count);
    const uint32_t tile = firsts[batch.first] + block;
    const int index = find_sample(batch, firsts, tile);
    const Sample sample = sample_at(batch, index);  // This is a copy, so that the stores cannot alias it.
    const Rect window = sample.window;
    uint8_t* workspace = workspace_of(batch, sample);
    const int start = (tile - firsts[index]) * kTilePixels;
    const int end = lesser(start + kTilePixels, window.width * window.height);
    // Stepping through the window spares a division for each pixel.
    const int step_x = kThreads % window.width;
    const int step_y = kThreads / window.width;
    int x = (start + thread) % window.width;
    int y = (start + thread) / window.width;
    for (int at = start + thread; at < end; at += kThreads) {
        const uint32_t pixel = decoded_pixel(sample, workspace, window.x + x, window.y + y);
        reinterpret_cast<uint32_t*>(workspace + sample.pixels)[at] = pixel;
        const bool wraps = x + step_x >= window.width;
        x += wraps ? step_x - window.width : step_x;
        y += step_y + wraps;
    }
}

// The next four run once for each round in which any sample needs them. The other samples' blocks leave at once.

// Counts the levels of an effect's input.
//
// Launch:  pass_blocks(format) blocks for each sample, whose threads share its pixels.
// Reads:   the whole input of this round's pass.
// Writes:  atomic additions to the pass's Levels: the grey sum for the contrast, and otherwise the counts.
// Assumes: `prepare` has zeroed them.
RECIO_SHARED void count_levels(const Batch& batch, int block, int thread) {
    const int blocks = pass_blocks(batch.format);
    const Sample& sample = sample_at(batch, batch.first + block / blocks);
    if (!in_round(sample.rounds.levels, batch.round)) return;
    const DevicePass& pass = pass_of_round(batch, sample);
    const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace_of(batch, sample) + pass.input);
    Levels& levels = *reinterpret_cast<Levels*>(workspace_of(batch, sample) + pass.levels);
    const bool only_gray = pass.effect.kind == kContrast;
    unsigned long long gray_sum = 0;
    for (int at = block % blocks * kThreads + thread; at < pass.in.width * pass.in.height; at += blocks * kThreads) {
        const uint32_t pixel = in[at];
        gray_sum += gray_of(channel_of(pixel, 0), channel_of(pixel, 1), channel_of(pixel, 2));
        if (only_gray) continue;
        for (int channel = 0; channel < 3; ++channel) add_to(levels.counts[channel][channel_of(pixel, channel)], 1u);
    }
    if (only_gray) add_to(levels.gray_sum, gray_sum);
}

// Turns the counts into what the effect looks up.
//
// Launch:  one block for each sample, in which one thread works on each channel.
// Reads:   the counts, or the grey sum, of this round's Levels.
// Writes:  their tables, or their grey mean.
RECIO_SHARED void build_tables(const Batch& batch, int block, int thread) {
    const Sample& sample = sample_at(batch, batch.first + block);
    if (thread >= 3 || !in_round(sample.rounds.levels, batch.round)) return;
    const DevicePass& pass = pass_of_round(batch, sample);
    Levels& levels = *reinterpret_cast<Levels*>(workspace_of(batch, sample) + pass.levels);
    const int pixels = pass.in.width * pass.in.height;
    if (pass.effect.kind != kContrast) {
        build_table(pass.effect, levels, thread, pixels);
    } else if (thread == 0) {
        levels.gray_mean = mean_level(levels.gray_sum, pixels);
    }
}

// Where the pixels of one sample's pass go.
struct PassOutput {
    const Sample* sample;
    uint32_t* next_input;  // This is null in round 0, whose pixels go to the batch.
    int width;
    uint8_t* image;
    int erasure_count;
};

RECIO_SHARED uint8_t* image_of(const Batch& batch, int index) {
    return batch.out + index % batch.rows * image_values(batch.format) * element_size(batch.format.dtype);
}

RECIO_SHARED PassOutput output_of(const Batch& batch, int index, const DevicePass& pass) {
    const Sample& sample = sample_at(batch, index);
    uint32_t* next_input = reinterpret_cast<uint32_t*>(workspace_of(batch, sample) + pass.output);
    return {&sample, batch.round ? next_input : nullptr, pass.out.width, image_of(batch, index), sample.erasure_count};
}

RECIO_SHARED void put_pixel(const Batch& batch, const PassOutput& output, int x, int y, uint32_t pixel) {
    if (output.next_input) {
        output.next_input[y * output.width + x] = pixel;
    } else {
        store_pixel(batch.format, *output.sample, output.erasure_count, output.image, x, y, pixel);
    }
}

// A resample works on square tiles. A thread has one column of a tile, and every kTileRowStep-th row.
constexpr int kTileSide = 32;
constexpr int kTileRowStep = kThreads / kTileSide;
constexpr int kMostTileInputRows = 128;

// What the threads of `run_resamples` share.
struct ResampleTile {
    int top, negated_bottom;                        // of the input rows that the tile needs
    uint32_t rows[kMostTileInputRows * kTileSide];  // those rows, after the horizontal pass
};

// Finds the input rows that the tile needs. Returns how many there are, which is not positive if it is all padding.
RECIO_SHARED int find_input_rows(const DevicePass& pass, const uint8_t* workspace, const Rect& tile,
                                 ResampleTile& shared) {
    each_thread<kThreads>([&](int thread) {
        if (thread) return;
        shared.top = pass.in.y + pass.in.height;
        shared.negated_bottom = 0;
    });
    each_thread<kThreads>([&](int thread) {
        if (thread >= tile.height) return;
        const StoredTaps down = stored_taps(pass, workspace, 1, tile.y + thread);
        if (!tap_count(down)) return;
        lower_to(shared.top, first_tap(down));
        lower_to(shared.negated_bottom, -first_tap(down) - tap_count(down));
    });
    return -shared.negated_bottom - shared.top;
}

// Blends each of the tile's input rows horizontally just once, and then blends those vertically.
RECIO_SHARED void blend_tile(const Batch& batch, const DevicePass& pass, const uint8_t* workspace, const Rect& tile,
                             int input_rows, const PassOutput& output, ResampleTile& shared) {
    const int top = shared.top;
    each_thread<kThreads>([&](int thread) {
        const int column = thread % kTileSide;
        if (column >= tile.width) return;
        const StoredTaps across = stored_taps(pass, workspace, 0, tile.x + column);
        const int count = tap_count(across);
        if (!count) return;
        const uint32_t* in = reinterpret_cast<const uint32_t*>(workspace + pass.input) +
                             uint64_t(top - pass.in.y) * pass.in.width + (first_tap(across) - pass.in.x);
        for (int row = thread / kTileSide; row < input_rows; row += kTileRowStep)
            shared.rows[row * kTileSide + column] = blend_line(in + row * pass.in.width, 1, across, count);
    });
    each_thread<kThreads>([&](int thread) {
        const int column = thread % kTileSide;
        if (column >= tile.width) return;
        const bool is_padding = !tap_count(stored_taps(pass, workspace, 0, tile.x + column));
        const uint32_t fill = pack_pixel(pass.resample.fill[0], pass.resample.fill[1], pass.resample.fill[2]);
        for (int y = tile.y + thread / kTileSide; y < tile.y + tile.height; y += kTileRowStep) {
            const StoredTaps down = stored_taps(pass, workspace, 1, y);
            const int count = is_padding ? 0 : tap_count(down);
            const int first = (first_tap(down) - top) * kTileSide + column;
            const uint32_t pixel = count ? blend_line(shared.rows + first, kTileSide, down, count) : fill;
            put_pixel(batch, output, tile.x + column, y, pixel);
        }
    });
}

// Runs this round's pass, if it resamples. Effects have their own kernel, so that each needs fewer registers.
//
// Launch:  pass_blocks(format) blocks for each sample, which share the tiles of `pass.out`.
// Reads:   the pass's input and its taps.
// Writes:  the next pass's input or, in round 0, every value of the sample's image in `out`, exactly once.
RECIO_SHARED void run_resamples(const Batch& batch, int block, ResampleTile& shared) {
    const int blocks = pass_blocks(batch.format);
    const int index = batch.first + block / blocks;
    const Sample& sample = sample_at(batch, index);
    if (!in_round(sample.rounds.resamples, batch.round)) return;
    const uint8_t* workspace = workspace_of(batch, sample);
    const DevicePass pass = pass_of_round(batch, sample);  // This is a copy, so that the stores cannot alias it.
    const PassOutput output = output_of(batch, index, pass);

    const int tiles_x = ceil_div(pass.out.width, kTileSide);
    for (int number = block % blocks; number < tiles_x * ceil_div(pass.out.height, kTileSide); number += blocks) {
        const int left = number % tiles_x * kTileSide;
        const int top = number / tiles_x * kTileSide;
        const Rect tile{left, top, lesser(kTileSide, pass.out.width - left), lesser(kTileSide, pass.out.height - top)};
        const int input_rows = blends_in_bytes(pass.resample) ? find_input_rows(pass, workspace, tile, shared) : 0;
        if (input_rows > 0 && input_rows <= kMostTileInputRows) {
            blend_tile(batch, pass, workspace, tile, input_rows, output, shared);
            continue;
        }
        each_thread<kThreads>([&](int thread) {
            const int x = left + thread % kTileSide;
            if (x >= pass.out.width) return;
            for (int y = top + thread / kTileSide; y < top + tile.height; y += kTileRowStep)
                put_pixel(batch, output, x, y, resample_pixel(pass, workspace, x, y));
        });
    }
}

// Runs this round's pass, if it has an effect. It also stores the images that the CPU has finished.
//
// Launch:  pass_blocks(format) blocks for each sample, whose threads share the pixels of `pass.out`.
// Reads:   the pass's input and its Levels, or else the finished pixels in the upload buffer.
// Writes:  the next pass's input or, in round 0, every value of the sample's image in `out`, exactly once.
RECIO_SHARED void run_effects(const Batch& batch, int block, int thread) {
    const Format& format = batch.format;
    const int blocks = pass_blocks(format);
    const int index = batch.first + block / blocks;
    const Sample& sample = sample_at(batch, index);
    if (!in_round(sample.rounds.effects, batch.round)) return;
    const int start = block % blocks * kThreads + thread;
    const int stride = blocks * kThreads;

    if (sample.kind == Sample::kPixels) {
        const PassOutput output{&sample, nullptr, format.width, image_of(batch, index), sample.erasure_count};
        const int pixels = format.width * format.height;
        for (int at = start; at < pixels; at += stride) {
            uint32_t pixel = 0;
            for (int channel = 0; channel < format.channels; ++channel)
                pixel |= batch.upload[sample.data + uint64_t(channel) * pixels + at] << (8 * channel);
            put_pixel(batch, output, at % format.width, at / format.width, pixel);
        }
        return;
    }

    const uint8_t* workspace = workspace_of(batch, sample);
    const DevicePass pass = pass_of_round(batch, sample);  // This is a copy, so that the stores cannot alias it.
    const PassOutput output = output_of(batch, index, pass);
    const int width = pass.out.width;
    for (int at = start; at < width * pass.out.height; at += stride) {
        const int x = at % width;
        const int y = at / width;
        put_pixel(batch, output, x, y, effect_pixel(pass, workspace, x, y));
    }
}

// Mixes each image with the one before it, and the first with the last, for MixUp and CutMix.
//
// Launch:  one thread for each value of the mix's box, after every wave of the view.
// Reads:   that value of all the images in `out`.
// Writes:  the same values, in place. The thread carries each image's old value on to the next image.
RECIO_SHARED void mix_images(const Batch& batch, int block, int thread) {
    const Format& format = batch.format;
    const Rect& box = batch.mix.box;
    const int64_t item = int64_t(block) * kThreads + thread;
    const int64_t pixels = box.width * box.height;
    if (item >= pixels * format.channels) return;
    const int channel = int(format.interleaved ? item % format.channels : item / pixels);
    const int pixel = int(format.interleaved ? item / format.channels : item % pixels);
    const int at = (box.y + pixel / box.width) * format.width + box.x + pixel % box.width;
    const uint64_t first = value_index(format, at, channel);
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
#define RECIO_KERNEL(name)                                                              \
    __global__ void __launch_bounds__(recio::kThreads) name(const recio::Batch batch) { \
        recio::name(batch, blockIdx.x, threadIdx.x);                                    \
    }

// The body of such a kernel is that of a whole block, whose threads have a `Shared` in common.
// The bounds let each thread have 64 registers.
#define RECIO_BLOCK_KERNEL(name, threads, Shared)                                                             \
    __global__ void __launch_bounds__(recio::threads, 1024 / recio::threads) name(const recio::Batch batch) { \
        __shared__ recio::Shared shared;                                                                      \
        recio::name(batch, blockIdx.x, shared);                                                               \
    }

RECIO_BLOCK_KERNEL(guess_chunks, kThreads, HopTables)
RECIO_BLOCK_KERNEL(join_chunks, kJoinThreads, Joining)
RECIO_BLOCK_KERNEL(write_points, kThreads, HopTables)
RECIO_KERNEL(prepare)
RECIO_KERNEL(convert_color)
RECIO_KERNEL(count_levels)
RECIO_KERNEL(build_tables)
RECIO_BLOCK_KERNEL(run_resamples, kThreads, ResampleTile)
RECIO_KERNEL(run_effects)
RECIO_KERNEL(mix_images)

// The threads' coefficients are interleaved in shared memory, so that a warp's accesses do not conflict.
__global__ void __launch_bounds__(recio::kThreads) decode_segments(const recio::Batch batch) {
    __shared__ int16_t coefficients[64 * recio::kThreads];
    recio::decode_segments<recio::kThreads>(batch, blockIdx.x, threadIdx.x, coefficients + threadIdx.x);
}
#endif
