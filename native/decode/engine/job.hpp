// One batch of work, and the queue that worker threads take samples from.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "decode/engine/upload_buffer.hpp"
#include "decode/plan/steps.hpp"
#include "decode/simd/ops.hpp"
#include "storage/record.hpp"

namespace recio {

// One image that is made of each record.
struct View {
    std::vector<Step> steps;
    Format format;
};

// What to make of each record. Immutable.
struct DecodeSpec {
    std::vector<View> views;
    size_t shared_steps;  // the first steps of every view, which draw the same in all
    Color color;
    bool exif;
    int label_width;
    int label_column;  // -1 for all
    bool boxes;        // labels are detection labels, and come out as `label_width` / 5 objects
    const SimdOps* simd;

    std::vector<Format> formats() const;
};

// How a sample's pixels were found, and where the threads' time went.
struct Counters {
    uint64_t from_seek_points = 0, walked = 0, general = 0;
    uint64_t stale = 0;  // samples whose seek entry does not match their record
    uint64_t bytes_read = 0, read_ns = 0, busy_ns = 0;

    void operator+=(const Counters& other);
};

struct RowFault {
    int row;
    Fault fault;
};

// Python owns the memory behind the pointers, and keeps it until the job is done or the workers have left.
struct Job {
    std::shared_ptr<const DecodeSpec> spec;
    std::vector<Location> locations;
    std::vector<uint64_t> slots;
    uint64_t key = 0;
    std::vector<uint8_t*> images;           // where the CPU writes each view, or else
    std::unique_ptr<UploadBuffer> staging;  // where the GPU's input is gathered
    std::vector<uint64_t> cached;           // per sample, its record's address in GPU memory; or empty
    Mix mix{};                              // of the only view

    // Workers write their own rows.
    std::vector<float> labels;
    std::vector<uint64_t> ids;

    // Guarded by the queue's mutex, and final once the job is done.
    std::vector<RowFault> faults;
    Counters counters;
    int claimed = 0, finished = 0;
    bool mixing = false;  // the images are written, and the job is going through the queue again to mix them
    std::atomic<bool> done{false};

    int size() const { return int(locations.size()); }
};

// Workers all take from the oldest job, so the batch that is needed first is ready first.
class Queue {
public:
    struct Claim {
        std::shared_ptr<Job> job;  // null if the queue is stopped or paused
        int begin = 0, end = 0;
        bool mixing = false;
    };

    explicit Queue(int threads);
    ~Queue();

    void submit(std::shared_ptr<Job> job, bool urgent);
    // Whether the job is done, after waiting for at most `seconds`.
    bool wait(const Job& job, double seconds);
    // While it is paused, workers leave after their current sample, and the jobs wait for others.
    void set_paused(bool paused);
    // Workers leave after their current sample. Unfinished jobs stay unfinished.
    void stop();
    bool stopped() const { return stopped_; }
    bool paused() const { return paused_; }

    // For workers. `claim` blocks until there is work.
    Claim claim();
    // Ends the claim before `row`. The rest is the next to be claimed.
    void give_back(Claim& claim, int row);
    void finish(const Claim& claim, std::vector<RowFault>& faults, const Counters& counters);

private:
    struct Shared {
        std::mutex mutex;
        std::condition_variable work, progress;
        std::deque<std::shared_ptr<Job>> jobs;
        std::vector<Claim> given_back;
    };

    const int threads_, process_;
    std::unique_ptr<Shared> shared_ = std::make_unique<Shared>();
    std::atomic<bool> stopped_{false}, paused_{false};
};

}  // namespace recio
