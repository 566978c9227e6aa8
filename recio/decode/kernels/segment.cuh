// Decodes the MCUs between two seek points into planes. One GPU thread runs it; so do the tests, on the CPU.
#pragma once

#include "batch.cuh"

namespace recio {

// Reads scan bytes `at` to `end` - 1, and the byte after an 0xFF. Past them or at a marker it feeds zeros.
struct BitReader {
    const uint8_t* data;
    uint32_t at, end;
    uint64_t bits;  // at the top
    int count;      // of `bits`
    int zeros;      // how many of those were made up
};

// Leaves 32 bits or more.
RECIO_SHARED void refill(BitReader& reader) {
    if (reader.count >= 32) return;
    if (reader.at + 4 <= reader.end) {
        const uint8_t* p = reader.data + reader.at;
        const uint32_t word = uint32_t(p[0]) << 24 | p[1] << 16 | p[2] << 8 | p[3];
        if (!((~word - 0x01010101u) & word & 0x80808080u)) {  // no 0xFF
            reader.bits |= uint64_t(word) << (32 - reader.count);
            reader.count += 32, reader.at += 4;
            return;
        }
    }
    for (; reader.count < 32; reader.count += 8) {
        const uint32_t byte = reader.at < reader.end ? reader.data[reader.at] : 0;
        if (reader.at >= reader.end || (byte == 0xFF && reader.data[reader.at + 1])) {
            reader.zeros += 8;
        } else {
            reader.bits |= uint64_t(byte) << (56 - reader.count);
            reader.at += byte == 0xFF ? 2 : 1;
        }
    }
}

// Steps over the restart marker that must come next.
RECIO_SHARED bool pass_restart(BitReader& reader) {
    const int spare = reader.count - reader.zeros;
    if (spare < 0 || spare > 7 || reader.at + 2 > reader.end) return false;
    if (reader.data[reader.at] != 0xFF || (reader.data[reader.at + 1] & 0xF8) != 0xD0) return false;
    reader = {reader.data, reader.at + 2, reader.end, 0, 0, 0};
    return true;
}

// Reads one code and its value. Returns the symbol, or -1.
RECIO_SHARED int read_symbol(BitReader& reader, const uint16_t* lookup, const HuffmanTable& table, int& value) {
    refill(reader);
    const uint32_t top = uint32_t(reader.bits >> 32);
    int code = lookup[top >> (32 - kDeviceLookupBits)];
    if (!code && !(code = find_code(table, top >> 16, kDeviceLookupBits + 1))) return -1;
    const int size = code & 15, length = (code >> 8) + size;
    value = extend(int(top >> (32 - length)) & ((1 << size) - 1), size);
    reader.bits <<= length, reader.count -= length;
    return code & 255;
}

// One 8-point pass of libjpeg's accurate integer inverse DCT, in place. Sums wrap like the CPU's.
template <int Stride, int Shift, int Offset, int Low, int High>
RECIO_SHARED void idct_points(int* v) {
    using U = uint32_t;
    const U x0 = v[0], x1 = v[Stride], x2 = v[2 * Stride], x3 = v[3 * Stride];
    const U x4 = v[4 * Stride], x5 = v[5 * Stride], x6 = v[6 * Stride], x7 = v[7 * Stride];
    const U rounding = (1u << (Shift - 1)) + (U(Offset) << Shift);
    const U sum = (x0 + x4) * 8192 + rounding, difference = (x0 - x4) * 8192 + rounding;
    const U outer = x2 * 10703 + x6 * 4433, inner = x2 * 4433 - x6 * 10704;
    const U even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    const U odd[4] = {
        x1 * 11363 + x3 * 9633 + x5 * 6437 + x7 * 2260,
        x1 * 9633 - x3 * 2259 - x5 * 11362 - x7 * 6436,
        x1 * 6437 - x3 * 11362 + x5 * 2261 + x7 * 9633,
        x1 * 2260 - x3 * 6436 + x5 * 9633 - x7 * 11363,
    };
    RECIO_UNROLL
    for (int i = 0; i < 4; ++i) {
        v[i * Stride] = clamp(int(even[i] + odd[i]) >> Shift, Low, High);
        v[(7 - i) * Stride] = clamp(int(even[i] - odd[i]) >> Shift, Low, High);
    }
}

// Takes coefficients K and up out of `block`, dequantised and in natural order.
template <int K, int Stride>
RECIO_SHARED void take_coefficients(int16_t* block, const uint16_t* quant, int* values) {
    constexpr int place = natural_order(K);
    values[place] = int16_t(block[K * Stride] * quant[place]);
    block[K * Stride] = 0;
    if constexpr (K < 63) take_coefficients<K + 1, Stride>(block, quant, values);
}

// `out` is aligned to 8 bytes, and so is `stride`.
RECIO_SHARED void write_block(int* values, uint8_t* out, uint64_t stride) {
    RECIO_UNROLL
    for (int column = 0; column < 8; ++column) idct_points<8, 11, 0, -32768, 32767>(values + column);
    RECIO_UNROLL
    for (int row = 0; row < 8; ++row) {
        int* v = values + 8 * row;
        idct_points<1, 18, 128, 0, 255>(v);
        const uint32_t left = v[0] | v[1] << 8 | v[2] << 16 | uint32_t(v[3]) << 24;
        const uint32_t right = v[4] | v[5] << 8 | v[6] << 16 | uint32_t(v[7]) << 24;
        *reinterpret_cast<uint64_t*>(out + row * stride) = left | uint64_t(right) << 32;
    }
}

RECIO_SHARED uint64_t plane_stride(const Sample& sample, int component) {
    return uint64_t(sample.mcus.width) * 8 * (component ? 1 : sample.frame.h);
}

// `block` is this thread's 64 coefficients, `Stride` apart, all zero. False unless the segment is well formed
// and ends exactly in the state of the next seek point.
template <int Stride>
RECIO_SHARED bool decode_segment(const Sample& sample, int segment, const uint8_t* staging, const uint16_t* lookups,
                                 uint8_t* workspace, int16_t* block) {
    const Frame& frame = sample.frame;
    const int row = segment / sample.segments_x, column = segment % sample.segments_x;
    const SeekPoint* points = reinterpret_cast<const SeekPoint*>(staging + sample.points) + segment + row;
    const SeekPoint start = points[0], finish = points[1];
    const uint32_t from = point_position(start) >> 3, to = (point_position(finish) + 7) >> 3;
    if (from < sample.data_begin || to <= from || to >= sample.data_end) return false;

    const uint8_t* data = sample.cached ? reinterpret_cast<const uint8_t*>(sample.cached) : staging + sample.data;
    BitReader reader{data, from - sample.data_begin, to - sample.data_begin, 0, 0, 0};
    refill(reader);
    reader.bits <<= start & 7, reader.count -= int(start & 7);

    const Tables& tables = *reinterpret_cast<const Tables*>(staging + sample.tables);
    const int h = frame.h, v = frame.v, blocks = h * v + frame.components - 1, interval = frame.restart_interval;
    const int first = column * frame.segment_mcus;  // within `mcus`
    const int count = lesser(frame.segment_mcus, frame.mcus_x - sample.mcus.x - first);
    int dc0 = point_predictor(start, 0), dc1 = point_predictor(start, 1), dc2 = point_predictor(start, 2);
    // One flat loop over blocks, so that the threads of a warp reach the inverse DCT together.
    for (int left = count * blocks, x = first, b = 0; left; --left) {
        const int c = greater(b - h * v + 1, 0), dc_table = frame.dc_table[c], ac_table = frame.ac_table[c];
        int value;
        if (read_symbol(reader, lookups + (dc_table << kDeviceLookupBits), tables.huffman.tables[dc_table], value) < 0)
            return false;
        block[0] = int16_t(c == 0 ? dc0 += value : c == 1 ? dc1 += value : dc2 += value);
        int k = 1;
        while (k < 64) {
            const int symbol =
                read_symbol(reader, lookups + (ac_table << kDeviceLookupBits), tables.huffman.tables[ac_table], value);
            if (symbol >= 0 && !(symbol & 15) && symbol != 0xF0) break;
            k += symbol < 0 ? 64 : (symbol >> 4) + 1;
            if (k <= 64) block[(k - 1) * Stride] = int16_t(value);
        }
        if (k > 64) return false;

        int values[64];
        take_coefficients<0, Stride>(block, tables.quant[c], values);
        if (x < sample.mcus.width) {
            const uint64_t stride = plane_stride(sample, c);
            const int block_x = c ? x : x * h + (b & (h - 1)), block_y = c ? row : row * v + (b >> (h - 1));
            write_block(values, workspace + sample.planes[c] + (block_y * stride + block_x) * 8, stride);
        }
        if (++b < blocks) continue;
        b = 0, ++x;
        if (!interval) continue;
        const int done = (sample.mcus.y + row) * frame.mcus_x + sample.mcus.x + x;
        if (done % interval || done == frame.mcus_x * frame.mcus_y) continue;
        if (!pass_restart(reader)) return false;
        dc0 = dc1 = dc2 = 0;
    }
    refill(reader);
    return reader.at >= reader.end && reader.count - reader.zeros == int(-finish & 7) &&
           dc0 == point_predictor(finish, 0) && dc1 == point_predictor(finish, 1) && dc2 == point_predictor(finish, 2);
}

}  // namespace recio
