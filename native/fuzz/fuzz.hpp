// What the fuzz targets share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <random>

#include "storage/crc32c.hpp"
#include "storage/bytes.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

#define REQUIRE(condition) \
    ((condition) ? void() : (std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), std::abort()))

namespace recio {

// Choices that the input determines, so that an input stays an ordinary file and a finding can be replayed.
class Dice {
public:
    explicit Dice(Bytes input) : engine_(crc32c(input.data, input.size)) {}
    uint64_t bits() { return engine_(); }
    int below(size_t count) { return int(engine_() % count); }

    // Damages one of `count` seek points, slightly or wholly.
    void forge(uint64_t* points, size_t count) {
        uint64_t& point = points[below(count)];
        const uint64_t forged[] = {bits(), point ^ uint64_t(1) << below(64), point + below(64) - 32,
                                   points[below(count)], 0};
        point = forged[below(5)];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace recio
