// Decodes a segment, which is the MCUs between two seek points, into planes. One GPU thread runs all of this.
#pragma once

#include "batch.cuh"

namespace recio {

// Reads scan bytes `at` to `end` - 1, and the byte after an 0xFF. Past them, or at a marker, it feeds zeros.
struct BitReader {
    const uint8_t* data;
    uint32_t at, end;
    uint64_t bits;  // the unread bits, at the top
    int count;      // how many there are
    int zeros;      // how many of those were made up
};

RECIO_SHARED bool has_ff_byte(uint32_t word) { return (~word - 0x01010101u) & word & 0x80808080u; }

// Leaves 32 bits or more in the reader.
RECIO_SHARED void refill(BitReader& reader) {
    if (reader.count >= 32) return;
    if (reader.at + 4 <= reader.end) {
        const uint8_t* bytes = reader.data + reader.at;
        const uint32_t word = uint32_t(bytes[0]) << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
        if (!has_ff_byte(word)) {
            reader.bits |= uint64_t(word) << (32 - reader.count);
            reader.count += 32;
            reader.at += 4;
            return;
        }
    }
    for (; reader.count < 32; reader.count += 8) {
        const uint32_t byte = reader.at < reader.end ? reader.data[reader.at] : 0;
        if (reader.at >= reader.end || (byte == 0xFF && reader.data[reader.at + 1])) {
            reader.zeros += 8;
        } else {
            reader.bits |= uint64_t(byte) << (56 - reader.count);
            reader.at += byte == 0xFF ? 2 : 1;  // A stuffed zero follows each 0xFF of data.
        }
    }
}

RECIO_SHARED void skip_bits(BitReader& reader, int count) {
    reader.bits <<= count;
    reader.count -= count;
}

// Steps over the restart marker that must come next. Returns false if it does not.
RECIO_SHARED bool pass_restart(BitReader& reader) {
    const int padding_bits = reader.count - reader.zeros;
    if (padding_bits < 0 || padding_bits > 7 || reader.at + 2 > reader.end) return false;
    if (reader.data[reader.at] != 0xFF || (reader.data[reader.at + 1] & 0xF8) != 0xD0) return false;
    reader = {reader.data, reader.at + 2, reader.end, 0, 0, 0};
    return true;
}

// Reads one code of table number `table`, and the value after it. Returns the symbol, or -1 for an invalid code.
RECIO_SHARED int read_symbol(BitReader& reader, const uint16_t* lookups, const HuffmanSet& set, int table, int& value) {
    const uint16_t* lookup = lookups + (table << kDeviceLookupBits);
    refill(reader);
    const uint32_t top = uint32_t(reader.bits >> 32);
    int code = lookup[top >> (32 - kDeviceLookupBits)];
    if (!code) {
        code = find_code(set.tables[table], top >> 16, kDeviceLookupBits + 1);
        if (!code) return -1;
    }
    const int size = code & 15;
    const int length = code_length(code) + size;
    value = extend(int(top >> (32 - length)) & ((1 << size) - 1), size);
    skip_bits(reader, length);
    return code_symbol(code);
}

// Runs one 8-point pass of libjpeg's accurate integer inverse DCT, in place, on values that are `Stride` apart.
// The results are shifted down by `Shift`, moved by `Offset` and clamped. Sums wrap as they do on the CPU.
template <int Stride, int Shift, int Offset, int Low, int High>
RECIO_SHARED void idct_points(int* values) {
    uint32_t x[8];
    RECIO_UNROLL
    for (int i = 0; i < 8; ++i) x[i] = values[i * Stride];
    const uint32_t rounding = (1u << (Shift - 1)) + (uint32_t(Offset) << Shift);
    const uint32_t sum = (x[0] + x[4]) * 8192 + rounding;
    const uint32_t difference = (x[0] - x[4]) * 8192 + rounding;
    const uint32_t outer = x[2] * 10703 + x[6] * 4433;
    const uint32_t inner = x[2] * 4433 - x[6] * 10704;
    const uint32_t even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    const uint32_t odd[4] = {
        x[1] * 11363 + x[3] * 9633 + x[5] * 6437 + x[7] * 2260,
        x[1] * 9633 - x[3] * 2259 - x[5] * 11362 - x[7] * 6436,
        x[1] * 6437 - x[3] * 11362 + x[5] * 2261 + x[7] * 9633,
        x[1] * 2260 - x[3] * 6436 + x[5] * 9633 - x[7] * 11363,
    };
    RECIO_UNROLL
    for (int i = 0; i < 4; ++i) {
        values[i * Stride] = clamp(int(even[i] + odd[i]) >> Shift, Low, High);
        values[(7 - i) * Stride] = clamp(int(even[i] - odd[i]) >> Shift, Low, High);
    }
}

// Moves coefficients K and up into `values`, dequantised and in natural order, and leaves zeros behind.
// The recursion makes every index a constant, so that `values` can stay in registers.
template <int K, int Stride>
RECIO_SHARED void take_coefficients(int16_t* coefficients, const uint16_t* quant, int* values) {
    constexpr int place = natural_order(K);
    values[place] = int16_t(coefficients[K * Stride] * quant[place]);
    coefficients[K * Stride] = 0;
    if constexpr (K < 63) take_coefficients<K + 1, Stride>(coefficients, quant, values);
}

// Runs the inverse DCT and stores its 8 x 8 samples. `out` and `stride` are multiples of 8 bytes.
RECIO_SHARED void write_block(int* values, uint8_t* out, uint64_t stride) {
    RECIO_UNROLL
    for (int column = 0; column < 8; ++column) idct_points<8, 11, 0, -32768, 32767>(values + column);
    RECIO_UNROLL
    for (int row = 0; row < 8; ++row) {
        int* line = values + 8 * row;
        idct_points<1, 18, 128, 0, 255>(line);
        const uint32_t left = line[0] | line[1] << 8 | line[2] << 16 | uint32_t(line[3]) << 24;
        const uint32_t right = line[4] | line[5] << 8 | line[6] << 16 | uint32_t(line[7]) << 24;
        *reinterpret_cast<uint64_t*>(out + row * stride) = left | uint64_t(right) << 32;
    }
}

RECIO_SHARED uint64_t plane_stride(const Sample& sample, int component) {
    return uint64_t(sample.mcus.width) * 8 * (component ? 1 : sample.frame.sampling_x);
}

// `coefficients` is this thread's room for one block: 64 zeros, `Stride` apart. Returns false unless the segment
// is well formed and ends exactly in the state of the next seek point.
template <int Stride>
RECIO_SHARED bool decode_segment(const Sample& sample, int segment, const uint8_t* upload, const uint16_t* lookups,
                                 uint8_t* workspace, int16_t* coefficients) {
    const Frame& frame = sample.frame;
    const int row = segment / sample.segments_x;
    const int column = segment % sample.segments_x;
    const SeekPoint* points =
        reinterpret_cast<const SeekPoint*>(upload + sample.points) + row * sample.point_stride + column;
    const SeekPoint start = points[0];
    const SeekPoint finish = points[1];
    const uint32_t first_byte = point_position(start) >> 3;
    const uint32_t end_byte = (point_position(finish) + 7) >> 3;
    if (first_byte < sample.data_begin || end_byte <= first_byte || end_byte >= sample.data_end) return false;

    const uint8_t* data = sample.cached ? reinterpret_cast<const uint8_t*>(sample.cached) : upload + sample.data;
    BitReader reader{data, first_byte - sample.data_begin, end_byte - sample.data_begin, 0, 0, 0};
    refill(reader);
    skip_bits(reader, int(start & 7));

    const Tables& tables = *reinterpret_cast<const Tables*>(upload + sample.tables);
    const int sampling_x = frame.sampling_x;
    const int sampling_y = frame.sampling_y;
    const int mcu_blocks = blocks_per_mcu(frame);
    const int restart_interval = frame.restart_interval;
    int mcu_x = column * frame.segment_mcus;  // within `sample.mcus`, as `row` is
    const int mcu_count = lesser(frame.segment_mcus, frame.mcus_x - sample.mcus.x - mcu_x);
    // An array of predictors would not stay in registers.
    int dc_y = point_predictor(start, 0);
    int dc_cb = point_predictor(start, 1);
    int dc_cr = point_predictor(start, 2);

    // There is one flat loop over blocks, so that the threads of a warp reach the inverse DCT together.
    int block = 0;  // within its MCU
    for (int blocks_left = mcu_count * mcu_blocks; blocks_left; --blocks_left) {
        const int component = component_of_block(block, sampling_x * sampling_y);
        const int dc_table = frame.dc_table[component];
        const int ac_table = frame.ac_table[component];
        int value;
        if (read_symbol(reader, lookups, tables.huffman, dc_table, value) < 0) return false;
        coefficients[0] = int16_t(component == 0 ? dc_y += value : component == 1 ? dc_cb += value : dc_cr += value);

        int filled = 1;
        while (filled < 64) {
            // A symbol holds a run of zeros and the value's size. A size of 0 ends the block, except in 0xF0.
            const int symbol = read_symbol(reader, lookups, tables.huffman, ac_table, value);
            if (symbol >= 0 && !(symbol & 15) && symbol != 0xF0) break;
            filled += symbol < 0 ? 64 : (symbol >> 4) + 1;
            if (filled <= 64) coefficients[(filled - 1) * Stride] = int16_t(value);
        }
        if (filled > 64) return false;

        int values[64];
        take_coefficients<0, Stride>(coefficients, tables.quant[component], values);
        if (mcu_x < sample.mcus.width) {  // The rest of a row's last segment is read only to check its end.
            const uint64_t stride = plane_stride(sample, component);
            const int block_x = component ? mcu_x : mcu_x * sampling_x + (block & (sampling_x - 1));
            const int block_y = component ? row : row * sampling_y + (block >> (sampling_x - 1));
            write_block(values, workspace + sample.planes[component] + (block_y * stride + block_x) * 8, stride);
        }

        if (++block < mcu_blocks) continue;
        block = 0;
        ++mcu_x;
        if (!restart_interval) continue;
        const int mcus_done = (sample.mcus.y + row) * frame.mcus_x + sample.mcus.x + mcu_x;
        if (mcus_done % restart_interval || mcus_done == frame.mcus_x * frame.mcus_y) continue;
        if (!pass_restart(reader)) return false;
        dc_y = dc_cb = dc_cr = 0;
    }

    refill(reader);
    return reader.at >= reader.end && reader.count - reader.zeros == int(-finish & 7) &&
           dc_y == point_predictor(finish, 0) && dc_cb == point_predictor(finish, 1) &&
           dc_cr == point_predictor(finish, 2);
}

}  // namespace recio
