// Fills the upload buffer that kernels/batch.cuh describes, and says which kernels to launch on it.
#pragma once

#include <atomic>
#include <vector>

#include "decode/jpeg/header.hpp"
#include "decode/plan/plan.hpp"
#include "kernels/batch.cuh"

namespace recio {

// recio/decode/_gpu.py lists the kernels' names in this order.
enum KernelId : int {
    kGuessChunks,
    kJoinChunks,
    kWritePoints,
    kPrepare,
    kDecodeSegments,
    kConvertColor,
    kCountLevels,
    kBuildTables,
    kRunResamples,
    kRunEffects,
    kMixImages
};

inline int threads_per_block(KernelId kernel) { return kernel == kJoinChunks ? kJoinThreads : kThreads; }

struct Launch {
    KernelId kernel;
    int blocks;
    Batch batch;
};

// Returns where a view's images start in the memory of a batch of `rows`. One past the last view gives the total size.
size_t view_offset(const std::vector<Format>& formats, size_t view, int rows);

// One record's JPEG, for as many views as are made from it.
struct StagedJpeg {
    const JpegHeader* header;
    size_t scan_size;
    const SeekPoint* points;  // If this is null, the kernels find them.
    Orientation orientation;
    Color color;
    uint64_t cached_scan;  // the scan's address on the device, or 0

    // Once `data` is set, the caller has to copy scan bytes `begin` to `end` - 1 there.
    uint8_t* data = nullptr;
    uint32_t begin = 0;
    uint32_t end = 0;
    // Once a view has asked the kernels to find the points, this is where they will be in the upload buffer.
    uint64_t found_points = 0;
};

// Returns whether the kernels should look for an image's seek points. If not, the host has to walk the scan.
bool suits_search(const JpegHeader& header, size_t scan_size);

// Says why the kernels do not take a JPEG.
enum class Refusal { none, steps, upload_memory, scratch_memory, points };

// Places the chunks of an upload buffer's `count` samples, and returns the memory that the search needs for them.
size_t lay_out_search(uint8_t* buffer, int count);
// `buffer` is the host's, and the other two addresses are the device's.
std::vector<Launch> launches_of_search(uint8_t* buffer, int rows, int count, uint8_t* upload, uint8_t* search_memory);

// Workers fill different rows at once. There is always room for every sample as finished pixels, so a JPEG that
// does not fit the buffer or the scratch memory is simply decoded by the CPU.
class UploadBuffer {
public:
    // The tables that a worker added last, which its next JPEG of the same batch may share.
    struct Recent {
        uint64_t offset = 0;
        int owner = -1;  // Set this to -1 to forget them.
        Tables tables;
    };

    UploadBuffer(uint8_t* memory, size_t capacity, int rows, std::vector<Format> formats, size_t scratch_size);

    static size_t least_capacity(int rows, const std::vector<Format>& formats);
    static size_t least_scratch(int samples) { return size_t(samples) * kLookupSlotBytes; }
    // Returns the most memory that the search can need for a buffer of this capacity.
    static size_t most_search_bytes(size_t capacity, int rows);

    // With several views, the points must cover the whole image.
    Refusal add_jpeg(int view, int row, StagedJpeg& jpeg, const Plan& plan, Recent& recent);
    // Returns where the finished image goes, as CHW bytes.
    uint8_t* add_pixels(int view, int row, const std::vector<Erasure>& erasures);
    // Leaves all views of a row that has failed unwritten.
    void add_nothing(int row);
    void ask_for_redo(int row) { failed_flags(memory_)[row] = 1; }

    // Call this once, after the last row. It places the workspaces, in as many waves as the scratch memory needs.
    void seal();
    size_t used() const { return used_; }
    // Returns the memory that the search for seek points needs, which is 0 if every sample has its points.
    size_t search_bytes() const { return search_bytes_; }
    // These come before the other launches. The addresses are the device's.
    std::vector<Launch> search_launches(uint8_t* upload, uint8_t* search_memory) const;
    // The addresses are the device's: of its copy of this buffer, of its scratch memory, and of the batch.
    std::vector<Launch> launches(uint8_t* upload, uint8_t* scratch, uint8_t* out, const Mix& mix) const;

private:
    // Samples `first` to `last` - 1 of one view, whose workspaces fit the scratch memory together.
    struct Wave {
        int first, last;
        Rounds rounds;
    };

    Sample& sample_at(int index) const { return samples_of(memory_, count_)[index]; }
    // Returns false if that would leave too little for the samples still to come.
    bool take_room(int view, size_t size, size_t& offset);

    uint8_t* const memory_;
    const std::vector<Format> formats_;
    const int rows_;
    const int count_;  // of samples, in all views
    const size_t workspace_limit_;
    std::atomic<size_t> used_;
    std::atomic<int64_t> spare_;  // the bytes left beyond the finished pixels of the samples still to come
    std::vector<Wave> waves_;
    size_t search_bytes_ = 0;
};

// Runs a launch on the CPU, thread by thread, with host addresses.
void run_on_host(const Launch& launch);

}  // namespace recio
