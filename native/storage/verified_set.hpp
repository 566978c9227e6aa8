// Remembers which stored bytes have been read whole and found right, so that later uses may read only a part.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "storage/extent.hpp"
#include "storage/system.hpp"

namespace recio {

// Any thread or forked child may use it without a lock. It holds about four million keys, and then forgets old ones.
// It takes no memory until the first is added.
class VerifiedSet {
public:
    // A key stands for some extents in files of a certain size and time of change.
    struct Key {
        // This is what the set stores. A digest of 0 means that there is no key.
        uint64_t digest = 0;
        // This is the start of the bucket that holds the digest. It depends only on the last extent, so that
        // `prefetch` can find it before any file is looked at.
        size_t first_slot = 0;
    };
    // Returns `key` with one more extent in it.
    static Key with_extent(Key key, const Extent& extent, const FileStatus& status);

    VerifiedSet() = default;
    VerifiedSet(const VerifiedSet&) = delete;
    ~VerifiedSet();

    bool has(Key key) const;
    void add(Key key);
    // Starts to bring the place of a key with this last extent into the processor's cache. With `cache="host"`, a
    // sample takes only a few microseconds, so waiting for that memory is a noticeable share of its time.
    void prefetch(const Extent& last_extent) const;

private:
    using Slot = std::atomic<uint64_t>;

    std::atomic<Slot*> slots_{nullptr};
};

}  // namespace recio
