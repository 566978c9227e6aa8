#include "storage/verified_set.hpp"

#include <algorithm>
#include <cstdlib>

namespace recio {
namespace {

// A key may be in any slot of one bucket.
constexpr size_t kBucketSlots = 8;
constexpr size_t kBuckets = 1 << 19;

// This is the finaliser of SplitMix64.
uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

size_t first_slot_of(const Extent& extent) {
    return mixed(mixed(extent.file) ^ extent.offset) % kBuckets * kBucketSlots;
}

}  // namespace

VerifiedSet::Key VerifiedSet::with_extent(Key key, const Extent& extent, const FileStatus& status) {
    const int64_t parts[] = {extent.file, extent.offset, extent.size, status.size, status.modified_ns};
    uint64_t digest = key.digest;
    for (const int64_t part : parts) digest = mixed(digest + 1) ^ uint64_t(part);
    return {mixed(digest), first_slot_of(extent)};
}

VerifiedSet::~VerifiedSet() { std::free(slots_); }

bool VerifiedSet::has(Key key) const {
    const Slot* slots = slots_;
    if (!slots || !key.digest) return false;
    const Slot* bucket = slots + key.first_slot;
    return std::find(bucket, bucket + kBucketSlots, key.digest) != bucket + kBucketSlots;
}

void VerifiedSet::add(Key key) {
    if (!key.digest) return;
    if (!slots_) {
        // The system gives these pages memory only as they are written.
        Slot* made = static_cast<Slot*>(std::calloc(kBuckets * kBucketSlots, sizeof(Slot)));
        if (!made) return;
        Slot* none = nullptr;
        if (!slots_.compare_exchange_strong(none, made)) std::free(made);
    }
    // Two threads may take the same slot. The key that is lost is then verified once more.
    Slot* bucket = slots_ + key.first_slot;
    const auto is_usable = [&](uint64_t held) { return !held || held == key.digest; };
    Slot* slot = std::find_if(bucket, bucket + kBucketSlots, is_usable);
    if (slot == bucket + kBucketSlots) slot = bucket + key.digest % kBucketSlots;
    *slot = key.digest;
}

void VerifiedSet::prefetch(const Extent& last_extent) const {
    const Slot* slots = slots_;
    if (!slots) return;
    // A bucket may lie across two cache lines.
    const Slot* bucket = slots + first_slot_of(last_extent);
    __builtin_prefetch(bucket);
    __builtin_prefetch(bucket + kBucketSlots - 1);
}

}  // namespace recio
