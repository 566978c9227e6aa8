// Working memory that a thread reuses from one image to the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "storage/system.hpp"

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
        const bool is_wasteful = capacity() > kAlwaysKeptBytes && bytes < capacity() / 4;
        if (bytes > capacity() || is_wasteful) {
            // The old block goes first, and the object stays usable if the allocation throws.
            data_.reset();
            data_ = allocate(bytes + bytes / 4);
        }
#ifdef RECIO_ASAN
        __asan_poison_memory_region(data_.get(), capacity());
        __asan_unpoison_memory_region(data_.get(), bytes);
#endif
        return data_.get();
    }
    T* data() const { return data_.get(); }

private:
    static constexpr size_t kAlwaysKeptBytes = 16 << 20;
    static constexpr std::align_val_t kAlignment{64};
    // A large block comes straight from the system. glibc would keep it after its thread has ended, in each of its
    // arenas. The address sanitizer can only watch the allocator's blocks.
#ifdef RECIO_ASAN
    static constexpr size_t kLeastPagesBytes = SIZE_MAX;
#else
    static constexpr size_t kLeastPagesBytes = 128 << 10;
#endif

    struct Free {
        size_t bytes;
        void operator()(T* block) const {
            if (bytes >= kLeastPagesBytes) return free_pages(block, bytes);
            ::operator delete(block, kAlignment);
        }
    };
    using Block = std::unique_ptr<T, Free>;

    static Block allocate(size_t bytes) {
        void* block = bytes >= kLeastPagesBytes ? take_pages(bytes) : ::operator new(bytes, kAlignment);
        return Block(static_cast<T*>(block), Free{bytes});
    }
    size_t capacity() const { return data_ ? data_.get_deleter().bytes : 0; }

    Block data_;
};

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace recio
