#pragma once

#include <chrono>
#include <cstdint>

namespace recio {

// Adds its own lifetime, in nanoseconds, to a total.
class Timer {
public:
    explicit Timer(uint64_t& total_ns) : total_ns_(total_ns) {}
    ~Timer() { total_ns_ += uint64_t(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count()); }

private:
    uint64_t& total_ns_;
    const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace recio
