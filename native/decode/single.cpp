#include "decode/single.hpp"

#include <algorithm>

namespace recio {

OwnedPixels SingleDecoder::decode(Bytes image, const Options& options) {
    if (!parse_header(image, header_)) return {};
    const int width = header_.frame.width, height = header_.frame.height, channels = options.color == kRgb ? 3 : 1;
    const Orientation turn = orientation_of(options.exif ? header_.orientation : 1);
    if (!plan(turn.swap ? height : width, turn.swap ? width : height, options.shorter_side)) return {};

    const Bytes scan = scan_of(image, header_);
    const SeekPoint* points = walker_.walk(header_, scan, header_.frame.mcus_y);
    if (!points ||
        !decoder_.decode(header_, scan, points, stored_window(plan_.window(), width, height, turn), options.color))
        return {};
    RowSource* rows = &decoder_;
    if (turn.swap || turn.mirror_x || turn.mirror_y) {
        turned_.hold(decoder_, width, height, turn, plan_.window());
        rows = &turned_;
    }
    for (size_t i = 0; i < plan_.passes().size(); ++i) {
        if (i == stages_.size()) stages_.emplace_back(simd_);
        const Pass& pass = plan_.passes()[i];
        stages_[i].open(pass.resample, pass.out, *rows, pass.in, channels);
        rows = &stages_[i];
    }
    return collect(*rows, channels, options.bgr);
}

bool SingleDecoder::plan(int width, int height, int shorter_side) {
    const int64_t shorter = lesser(width, height), side = shorter_side ? shorter_side : shorter;
    const int64_t new_width = side * width / shorter, new_height = side * height / shorter;
    if (std::max(new_width, new_height) > kMaxJpegSide || new_width * new_height > kMaxPixels) return false;
    plan_.start(width, height);
    plan_.resize(new_width, new_height, kPlainBilinear);
    plan_.finish();
    return true;
}

OwnedPixels SingleDecoder::collect(RowSource& rows, int channels, bool bgr) const {
    const int width = plan_.width(), height = plan_.height();
    const size_t stride = size_t(width) * channels;
    std::unique_ptr<uint8_t[]> data(new uint8_t[stride * height + kSlack]);
    for (int y = 0; y < height; ++y) {
        const uint8_t* planes[kMaxChannels];
        rows.read(y, planes);
        std::fill(planes + rows.channels, planes + kMaxChannels, planes[0]);
        if (bgr) std::swap(planes[0], planes[2]);
        if (channels == 1)
            std::memcpy(&data[y * stride], planes[0], stride);
        else
            simd_.interleave(planes, channels, width, &data[y * stride]);
    }
    return {std::move(data), width, height, channels};
}

}  // namespace recio
