// Fills the staging memory of kernels/batch.cuh, and says which kernels to launch on it.
#pragma once

#include <atomic>
#include <vector>

#include "decode/jpeg/header.hpp"
#include "decode/plan/plan.hpp"
#include "kernels/batch.cuh"

namespace recio {

enum KernelId : int {
    kPrepare,
    kDecodeSegments,
    kConvertColor,
    kCountLevels,
    kBuildTables,
    kRunStages,
    kRunEffects,
    kMixImages
};

struct Launch {
    KernelId kernel;
    int blocks;
    Batch batch;
};

// Where a view's images start in the memory of a batch of `rows`. One past the last view gives its size.
size_t view_offset(const std::vector<Format>& formats, size_t view, int rows);

// One record's JPEG, for as many views as are staged from it.
struct StagedJpeg {
    const JpegHeader* header;
    size_t scan_size;
    const SeekPoint* points;
    Orientation orientation;
    Color color;
    uint64_t cached_scan;  // the scan's address on the device, or 0

    // Once `data` is set, the caller has to copy scan bytes `begin` to `end` - 1 there.
    uint8_t* data = nullptr;
    uint32_t begin = 0, end = 0;
};

// Workers fill different rows at once. Every sample can always be staged as finished pixels, so a JPEG that
// does not fit the staging or the scratch memory is simply decoded by the CPU.
class UploadBuffer {
public:
    // A worker's last staged tables, which its next JPEG of the same batch may share.
    struct Recent {
        uint64_t offset = 0;
        int owner = -1;
        Tables tables;
    };

    UploadBuffer(uint8_t* memory, size_t capacity, int rows, std::vector<Format> formats, size_t scratch_size);

    static size_t least_capacity(int rows, const std::vector<Format>& formats);
    static size_t least_scratch(int samples) { return size_t(samples) * kLookupSlotBytes; }

    // False if it does not fit. With several views, the points must cover the whole image.
    bool add_jpeg(int view, int row, StagedJpeg& jpeg, const Plan& plan, Recent& recent);
    // Returns where the finished image goes, as CHW bytes.
    uint8_t* add_pixels(int view, int row, const std::vector<Erasure>& erasures);
    void add_nothing(int row);
    void ask_for_redo(int row) { failed_flags(memory_)[row] = 1; }

    // Called once, after the last row: places the workspaces, in as many waves as the scratch memory needs.
    void seal();
    size_t used() const { return used_; }
    std::vector<Launch> launches(uint8_t* staging, uint8_t* scratch, uint8_t* out, const Mix& mix) const;

private:
    struct Wave {
        int first, last;
        Rounds rounds;
    };

    Sample& sample(int index) const { return samples_of(memory_, count_)[index]; }
    // False if that would leave too little for the samples still to come.
    bool take_room(int view, size_t size, size_t& at);

    uint8_t* const memory_;
    const std::vector<Format> formats_;
    const int rows_, count_;
    const size_t workspace_limit_;
    std::atomic<size_t> used_;
    std::atomic<int64_t> spare_;  // beyond the finished pixels of the samples still to come
    std::vector<Wave> waves_;
};

// Runs a launch on the CPU, thread by thread, with host addresses.
void run_on_host(const Launch& launch);

}  // namespace recio
