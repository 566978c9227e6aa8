// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "storage/bytes.hpp"
#include "storage/crc32c.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#define REQUIRE(condition) ((condition) ? void() : recio::fail(__FILE__, __LINE__, #condition))

namespace recio {

using Buffer = std::vector<uint8_t>;

[[noreturn]] inline void fail(const char* file, int line, const char* condition) {
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    std::abort();
}

inline Bytes bytes_of(const Buffer& buffer) { return {buffer.data(), buffer.size()}; }

inline bool are_equal(Bytes first, Bytes second) {
    return std::equal(first.data, first.data + first.size, second.data, second.data + second.size);
}

// Makes choices that the input determines, so that an input stays an ordinary file and a finding can be replayed.
class Dice {
public:
    explicit Dice(Bytes input) : engine_(crc32c(input.data, input.size)) {}

    uint64_t bits() { return engine_(); }
    int below(size_t count) { return int(engine_() % count); }
    bool toss() { return below(2) == 1; }

    // Damages one of `count` seek points, slightly or wholly.
    void forge(uint64_t* points, size_t count) {
        uint64_t& point = points[below(count)];
        const uint64_t with_flipped_bit = point ^ (uint64_t(1) << below(64));
        const uint64_t nearby = point + below(64) - 32;
        const uint64_t another_point = points[below(count)];
        const uint64_t forgeries[] = {bits(), with_flipped_bit, nearby, another_point, 0};
        point = forgeries[below(std::size(forgeries))];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace recio
