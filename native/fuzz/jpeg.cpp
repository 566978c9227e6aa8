// Fuzzes the header parser, the walker and the window decoder. The input is a JPEG file.
//
// Besides staying in bounds: scouts change neither a seek point nor a verdict; what the walker accepts
// decodes, to Pillow's pixels; and every window on every instruction set is a part of the whole image.
#include <algorithm>
#include <deque>

#include "decode/single.hpp"
#include "fuzz/fuzz.hpp"
#include "fuzz/pillow.hpp"

namespace recio {
namespace {

using Points = std::vector<SeekPoint>;
using Pixels = std::vector<uint8_t>;

constexpr int kMostPixels = 1 << 18;  // decoded at once, to keep runs short

// They last, as a worker's do, so that anything that one image leaves behind shows in the next.
struct Tools {
    explicit Tools(const SimdOps& simd) : walker(simd), decoder(simd), single(simd) {}
    Walker walker;
    WindowDecoder decoder;
    SingleDecoder single;
};

// Set by a block with over twice the norm that 8-bit pixels can have, which rounding cannot explain. Only such
// a block can overflow libjpeg's 16-bit sums, after which its own instruction sets disagree.
bool overflowed;

// The portable set, without scouts, and watching for overflow.
SimdOps plain_ops() {
    static const SimdOps& portable = *available_simd_ops().back();
    SimdOps plain = portable;
    plain.scout = [](ScoutLanes& lanes, const uint8_t*, int active) {
        lanes.position[active - 1] = UINT32_MAX, lanes.index[active - 1] = 0;
        return active - 1;
    };
    plain.idct = [](int16_t* coefficients, const int16_t* quant, int blocks, uint8_t* out, size_t stride) {
        for (int block = 0; block < blocks; ++block) {
            double energy = 0;
            for (int i = 0; i < 64; ++i) {
                const double value = double(coefficients[64 * block + i]) * uint16_t(quant[i]);
                energy += value * value;
            }
            overflowed |= energy >= 2048 * 2048;
        }
        portable.idct(coefficients, quant, blocks, out, stride);
    };
    return plain;
}

Points walk(Walker& walker, const JpegHeader& header, Bytes scan, int rows) {
    const SeekPoint* points = walker.walk(header, scan, rows);
    return points ? Points(points, points + size_t(rows) * header.frame.segments_x + 1) : Points();
}

// HWC with three channels; empty if the decoder refuses.
Pixels decode(WindowDecoder& decoder, const JpegHeader& header, Bytes scan, const Points& points, Rect window,
              Color color) {
    if (!decoder.decode(header, scan, points.data(), window, color)) return {};
    Pixels pixels(size_t(window.width) * window.height * 3);
    uint8_t* out = pixels.data();
    for (int y = 0; y < window.height; ++y) {
        const uint8_t* planes[kMaxChannels];
        decoder.read(window.y + y, planes);
        for (int x = 0; x < window.width; ++x)
            for (int c = 0; c < 3; ++c) *out++ = planes[decoder.channels == 3 ? c : 0][x];
    }
    return pixels;
}

Rect random_window(Dice& dice, const Frame& frame) {
    const int x = dice.below(frame.width), y = dice.below(frame.height), width = 1 + dice.below(frame.width - x);
    return {x, y, width, 1 + dice.below(lesser(frame.height - y, kMostPixels / width))};
}

bool is_part(const Pixels& part, Rect window, const Pixels& whole, int width) {
    for (int y = 0; y < window.height; ++y)
        if (std::memcmp(&part[size_t(y) * window.width * 3], &whole[(size_t(window.y + y) * width + window.x) * 3],
                        size_t(window.width) * 3))
            return false;
    return true;
}

void fuzz(Bytes image) {
    static const SimdOps plain_set = plain_ops();
    static Tools plain(plain_set);
    static std::deque<Tools> sets = [] {
        std::deque<Tools> all;
        for (const SimdOps* simd : available_simd_ops()) all.emplace_back(*simd);
        return all;
    }();

    JpegHeader header;
    if (!parse_header(image, header)) return;
    const Frame& frame = header.frame;
    const Bytes scan = scan_of(image, header);
    Dice dice(image);
    Tools& chosen = sets[dice.below(sets.size())];

    const Points points = walk(plain.walker, header, scan, frame.mcus_y);
    const int rows = 1 + dice.below(frame.mcus_y);
    REQUIRE(walk(chosen.walker, header, scan, frame.mcus_y) == points);
    REQUIRE(walk(chosen.walker, header, scan, rows) == walk(plain.walker, header, scan, rows));

    if (point_count(frame) > kMostPixels) return;
    Points forged = points;
    for (size_t i = forged.size(); i < point_count(frame); ++i)
        forged.push_back(i * 8 * scan.size / (point_count(frame) - 1));
    for (int count = dice.below(8); count--;) dice.forge(forged.data(), forged.size());
    decode(chosen.decoder, header, scan, forged, random_window(dice, frame), Color(dice.below(3)));

    if (points.empty() || frame.width * frame.height > kMostPixels) return;
    overflowed = false;
    const Pixels whole = decode(plain.decoder, header, scan, points, {0, 0, frame.width, frame.height}, kRgb);
    REQUIRE(!whole.empty());
    const Pixels expected = pillow_pixels(image);
    REQUIRE(overflowed || expected.empty() || whole == expected);
    for (Tools& tools : sets) {
        const Rect window = random_window(dice, frame);
        const Pixels part = decode(tools.decoder, header, scan, points, window, kRgb);
        REQUIRE(!part.empty() && is_part(part, window, whole, frame.width));
    }
    if (greater(frame.width, frame.height) < 64 * lesser(frame.width, frame.height))
        REQUIRE(chosen.single.decode(image, {Color(dice.below(3)), false, true, dice.below(48)}).data);
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz({data, size});
    return 0;
}
