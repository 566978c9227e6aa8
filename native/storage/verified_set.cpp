#include "storage/verified_set.hpp"

#include <algorithm>
#include <cstdlib>

namespace recio {
namespace {

// A key may be in any slot of one bucket.
constexpr size_t kBucketSlots = 8;
constexpr size_t kBuckets = 1 << 19;

size_t first_slot(uint64_t key) { return (key >> 32) % kBuckets * kBucketSlots; }

// This is the finaliser of SplitMix64.
uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

}  // namespace

VerifiedSet::Key VerifiedSet::with_extent(Key key, const Extent& extent, const FileStatus& status) {
    const int64_t parts[] = {extent.file, extent.offset, extent.size, status.size, status.modified_ns};
    for (const int64_t part : parts) key = mixed(key + 1) ^ uint64_t(part);
    return mixed(key);
}

VerifiedSet::~VerifiedSet() { std::free(slots_); }

bool VerifiedSet::has(Key key) const {
    const Slot* slots = slots_;
    if (!slots || !key) return false;
    const Slot* bucket = slots + first_slot(key);
    return std::find(bucket, bucket + kBucketSlots, key) != bucket + kBucketSlots;
}

void VerifiedSet::add(Key key) {
    if (!key) return;
    if (!slots_) {
        // The system gives these pages memory only as they are written.
        Slot* made = static_cast<Slot*>(std::calloc(kBuckets * kBucketSlots, sizeof(Slot)));
        if (!made) return;
        Slot* none = nullptr;
        if (!slots_.compare_exchange_strong(none, made)) std::free(made);
    }
    // Two threads may take the same slot. The key that is lost is then verified once more.
    Slot* bucket = slots_ + first_slot(key);
    Slot* slot = std::find_if(bucket, bucket + kBucketSlots, [&](Key held) { return !held || held == key; });
    if (slot == bucket + kBucketSlots) slot = bucket + key % kBucketSlots;
    *slot = key;
}

}  // namespace recio
