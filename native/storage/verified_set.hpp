// Remembers which stored bytes have been read whole and found right, so that later uses may read only a part.
#pragma once

#include <atomic>
#include <cstdint>

#include "storage/extent.hpp"
#include "storage/system.hpp"

namespace recio {

// Any thread or forked child may use it without a lock. It holds about four million keys, and then forgets old ones.
// It takes no memory until the first is added.
class VerifiedSet {
public:
    // A key stands for some extents in files of a certain size and time of change. 0 is no key.
    using Key = uint64_t;
    // Returns `key` with one more extent in it.
    static Key with_extent(Key key, const Extent& extent, const FileStatus& status);

    VerifiedSet() = default;
    VerifiedSet(const VerifiedSet&) = delete;
    ~VerifiedSet();

    bool has(Key key) const;
    void add(Key key);

private:
    using Slot = std::atomic<Key>;

    std::atomic<Slot*> slots_{nullptr};
};

}  // namespace recio
