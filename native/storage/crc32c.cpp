#include "storage/crc32c.hpp"

#include <cstring>

#include "storage/cpu.hpp"

// Only the functions marked RECIO_CRC may use the instruction, since not every CPU has it.
#if defined(__x86_64__)
#include <nmmintrin.h>
#define RECIO_CRC __attribute__((target("sse4.2")))
#define RECIO_CRC_WORD _mm_crc32_u64
#elif defined(__aarch64__) && defined(__clang__)
#define RECIO_CRC __attribute__((target("crc")))
#define RECIO_CRC_WORD __builtin_arm_crc32cd
#elif defined(__aarch64__)
#define RECIO_CRC __attribute__((target("+crc")))
#define RECIO_CRC_WORD __builtin_aarch64_crc32cx
#endif

namespace recio {
namespace {

constexpr size_t kStripe = 512;  // bytes given to each of three interleaved streams

struct Tables {
    uint32_t slice[8][256];  // slice[n][b]: byte b followed by n zero bytes
    uint32_t skip[4][256];   // advances each byte of a register over kStripe zero bytes

    Tables() {
        for (uint32_t b = 0; b < 256; ++b) {
            uint32_t crc = b;
            for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
            slice[0][b] = crc;
        }
        for (uint32_t b = 0; b < 256; ++b) {
            for (int n = 1; n < 8; ++n) slice[n][b] = step(slice[n - 1][b], 0);
            for (int n = 0; n < 4; ++n) {
                skip[n][b] = b << (8 * n);
                for (size_t i = 0; i < kStripe; ++i) skip[n][b] = step(skip[n][b], 0);
            }
        }
    }
    uint32_t step(uint32_t crc, uint8_t byte) const { return (crc >> 8) ^ slice[0][(crc ^ byte) & 255]; }
    uint32_t skip_stripe(uint64_t crc) const {
        return skip[0][crc & 255] ^ skip[1][(crc >> 8) & 255] ^ skip[2][(crc >> 16) & 255] ^ skip[3][crc >> 24];
    }
};

uint64_t word(const uint8_t* p) {
    uint64_t value;
    std::memcpy(&value, p, 8);
    return value;
}

uint32_t by_table(const Tables& tables, const uint8_t* p, size_t size, uint32_t crc) {
    for (; size >= 8; p += 8, size -= 8) {
        const uint64_t value = word(p) ^ crc;
        crc = 0;
        for (int n = 0; n < 8; ++n) crc ^= tables.slice[7 - n][(value >> (8 * n)) & 255];
    }
    while (size--) crc = tables.step(crc, *p++);
    return crc;
}

#ifdef RECIO_CRC
RECIO_CRC uint32_t by_instruction(const Tables& tables, const uint8_t* p, size_t size, uint64_t crc) {
    for (; size >= 3 * kStripe; p += 3 * kStripe, size -= 3 * kStripe) {
        uint64_t second = 0, third = 0;
        for (size_t i = 0; i < kStripe; i += 8) {
            crc = RECIO_CRC_WORD(crc, word(p + i));
            second = RECIO_CRC_WORD(second, word(p + kStripe + i));
            third = RECIO_CRC_WORD(third, word(p + 2 * kStripe + i));
        }
        crc = tables.skip_stripe(tables.skip_stripe(crc) ^ second) ^ third;
    }
    for (; size >= 64; p += 64, size -= 64)
        for (size_t i = 0; i < 64; i += 8) crc = RECIO_CRC_WORD(crc, word(p + i));
    return by_table(tables, p, size, uint32_t(crc));
}
#endif

// Not made on first use: a fork in the middle of that would leave the child waiting for it.
const Tables kTables;

}  // namespace

uint32_t crc32c(const uint8_t* data, size_t size, uint32_t crc) {
#ifdef RECIO_CRC
    if (kCpu.crc32c) return ~by_instruction(kTables, data, size, ~crc);
#endif
    return ~by_table(kTables, data, size, ~crc);
}

}  // namespace recio
