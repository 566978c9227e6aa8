#include "decode/engine/job.hpp"

#include <chrono>
#include <utility>

#include "storage/system.hpp"

namespace recio {

void Counters::operator+=(const Counters& other) {
    from_seek_points += other.from_seek_points, walked += other.walked, general += other.general, stale += other.stale;
    bytes_read += other.bytes_read, read_ns += other.read_ns, busy_ns += other.busy_ns;
}

std::vector<Format> DecodeSpec::formats() const {
    std::vector<Format> all;
    for (const View& view : views) all.push_back(view.format);
    return all;
}

Queue::Queue(int threads) : threads_(threads), process_(process_id()) {}

Queue::~Queue() {
    // In a forked child, destroying a condition variable would wait for threads that only the parent has.
    if (process_id() != process_) static_cast<void>(shared_.release());
}

void Queue::submit(std::shared_ptr<Job> job, bool urgent) {
    bool idle;
    {
        const std::lock_guard lock(shared_->mutex);
        idle = shared_->jobs.empty();
        shared_->jobs.insert(urgent ? shared_->jobs.begin() : shared_->jobs.end(), std::move(job));
    }
    if (idle) shared_->work.notify_one();  // each worker wakes the next, which keeps that cost off the consumer
}

bool Queue::wait(const Job& job, double seconds) {
    std::unique_lock lock(shared_->mutex);
    shared_->progress.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return job.done || stopped_; });
    return job.done;
}

void Queue::set_paused(bool paused) {
    {
        const std::lock_guard lock(shared_->mutex);
        paused_ = paused;
    }
    shared_->work.notify_all();
}

void Queue::stop() {
    {
        const std::lock_guard lock(shared_->mutex);
        stopped_ = true;
    }
    shared_->work.notify_all();
    shared_->progress.notify_all();
}

Queue::Claim Queue::claim() {
    std::unique_lock lock(shared_->mutex);
    shared_->work.wait(lock,
                       [&] { return stopped_ || paused_ || !shared_->jobs.empty() || !shared_->given_back.empty(); });
    if (stopped_ || paused_) return {};
    if (!shared_->given_back.empty()) {
        const Claim rest = std::move(shared_->given_back.back());
        shared_->given_back.pop_back();
        return rest;
    }
    Claim claim{shared_->jobs.front()};
    Job& job = *claim.job;
    claim.mixing = job.mixing, claim.begin = job.claimed;
    claim.end = job.claimed += clamp((job.size() - job.claimed) / (2 * threads_), 1, 16);
    if (job.claimed == job.size()) shared_->jobs.pop_front();
    const bool more = !shared_->jobs.empty();
    lock.unlock();
    if (more) shared_->work.notify_one();
    return claim;
}

void Queue::give_back(Claim& claim, int row) {
    const std::lock_guard lock(shared_->mutex);
    shared_->given_back.push_back({claim.job, row, std::exchange(claim.end, row)});
}

void Queue::finish(const Claim& claim, std::vector<RowFault>& faults, const Counters& counters) {
    Job& job = *claim.job;
    std::unique_lock lock(shared_->mutex);
    for (RowFault& fault : faults) job.faults.push_back(std::move(fault));
    faults.clear();
    job.counters += counters;
    if ((job.finished += claim.end - claim.begin) < job.size()) return;
    if (job.staging) {
        lock.unlock();
        job.staging->seal();
        lock.lock();
    } else if (job.mix.box.width && !job.mixing) {
        job.mixing = true, job.claimed = job.finished = 0;
        shared_->jobs.push_front(claim.job);  // this worker is about to claim it, and then wakes the others
        return;
    }
    job.done = true;
    lock.unlock();
    shared_->progress.notify_all();
}

}  // namespace recio
