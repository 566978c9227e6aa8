// Working memory that a thread reuses from one image to the next.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#ifdef RECIO_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace recio {

// Vector code may read or write this many bytes past the end of a row or a scratch array.
constexpr size_t kSlack = 256;

// The memory is aligned to a cache line, is not initialised, and is followed by kSlack bytes.
template <typename T>
class Scratch {
public:
    // Returns room for `count` elements. The earlier contents may be lost.
    T* reserve(size_t count) {
        const size_t bytes = count * sizeof(T) + kSlack;
        // One giant image must not leave every thread holding a giant's memory.
        const bool is_wasteful = capacity_ > kAlwaysKeptBytes && bytes < capacity_ / 4;
        if (bytes > capacity_ || is_wasteful) {
            const size_t new_capacity = bytes + bytes / 4;
            // The old block goes first, and the object stays usable if the allocation throws.
            data_.reset();
            capacity_ = 0;
            data_.reset(static_cast<T*>(::operator new(new_capacity, kAlignment)));
            capacity_ = new_capacity;
        }
#ifdef RECIO_ASAN
        __asan_poison_memory_region(data_.get(), capacity_);
        __asan_unpoison_memory_region(data_.get(), bytes);
#endif
        return data_.get();
    }
    T* data() const { return data_.get(); }

private:
    static constexpr size_t kAlwaysKeptBytes = 16 << 20;
    static constexpr std::align_val_t kAlignment{64};
    struct Free {
        void operator()(T* block) const { ::operator delete(block, kAlignment); }
    };
    std::unique_ptr<T, Free> data_;
    size_t capacity_ = 0;
};

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace recio
