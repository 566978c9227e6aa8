// Stream compaction in two passes: count the selected elements, then act on each, knowing its rank.
//
// The input is cut into a few thousand spans at most, and their counts are the only scratch.
// A Selector says which elements are selected. An Action does something with each Pick.
#include "_core/_layout.cuh"

[[maybe_unused]] constexpr int TILE = 32 * THREADS;  // a thread holds 32 flags

// ---- Selectors --------------------------------------------------------------------------------

template <typename X>
struct NonZero {
    using Type = typename X::Type;
    static constexpr bool IS_BYTES = X::IS_PACKED && sizeof(Type) == 1;
    X x;

    INLINE bool test(const Type* base, int64 i) const { return convert<bool>(x.at(base, i)); }
};

template <typename X>
struct RunStart {
    using Type = typename X::Type;
    static constexpr bool IS_BYTES = false;
    X x;

    INLINE bool test(const Type* base, int64 i) const {
        return !is_equal(x.at(base, i), x.at(base, i > 0 ? i - 1 : 0)) | (i == 0);
    }
};

// Bit k says whether element tile_first + 32 * threadIdx.x + k is selected. Whole warps call it.
template <typename Selector>
INLINE uint32 read_flags(const Selector& selector, const typename Selector::Type* base, int64 tile_first, int64 count) {
    const int lane = threadIdx.x % 32;
    const int64 warp_first = tile_first + (threadIdx.x - lane) * 32;
    uint32 flags = 0;
    if (warp_first >= count) return flags;
    if constexpr (Selector::IS_BYTES) {
        if (warp_first + 32 * 32 <= count) {
            const auto words = bit_cast<Run<uint32, 8>>(selector.x.template load<32>(base, warp_first + 32 * lane));
#pragma unroll
            for (int w = 0; w < 8; ++w) {
                // Set the top bit of each byte that is not zero, then gather those four bits.
                const uint32 tops = (((words[w] & 0x7f7f7f7f) + 0x7f7f7f7f) | words[w]) & 0x80808080;
                flags |= (tops * 0x00204081 >> 28) << 4 * w;
            }
            return flags;
        }
    }
    constexpr int DEPTH = 8;
#pragma unroll 1
    for (int owner = 0; owner < 32; owner += DEPTH) {
        bool selected[DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) {
            const int64 i = warp_first + (owner + d) * 32 + lane;
            selected[d] = selector.test(base, smaller(i, count - 1)) & (i < count);
        }
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) {
            const uint32 votes = __ballot_sync(ALL_LANES, selected[d]);
            if (lane == owner + d) flags = votes;
        }
    }
    return flags;
}

// ---- Counting ---------------------------------------------------------------------------------

INLINE int64 sum_warp(int64 value) {
#pragma unroll
    for (int d = 1; d < 32; d *= 2) value += __shfl_xor_sync(ALL_LANES, value, d);
    return value;
}

// Call it once in a kernel: it does not guard its shared memory against a second use.
INLINE int64 sum_block(int64 value) {
    __shared__ int64 sums[WARPS];
    value = sum_warp(value);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    int64 total = 0;
#pragma unroll
    for (int w = 0; w < WARPS; ++w) total += sums[w];
    return total;
}

template <typename Selector>
struct CountArgs {
    const typename Selector::Type* base;
    uint64* counts;
    int64 count, span;
    Selector selector;
};

// Launch: a block for each span, which is a multiple of TILE.
// Writes: each span's count or, with ONE_TOTAL, their sum into a zeroed counts[0].
template <typename Selector, bool ONE_TOTAL>
__global__ void __launch_bounds__(THREADS) count_spans(const CountArgs<Selector> p) {
    const int64 begin = blockIdx.x * p.span, end = smaller(begin + p.span, p.count);
    int64 found = 0;
    for (int64 first = begin; first < end; first += TILE) found += __popc(read_flags(p.selector, p.base, first, end));
    found = sum_block(found);
    if (threadIdx.x > 0) return;
    if (ONE_TOTAL)
        atomicAdd(p.counts, uint64(found));
    else
        p.counts[blockIdx.x] = found;
}

template <typename Kept, typename Reduced>
struct CountAxesArgs {
    const typename Kept::Type* base;
    uint64* counts;  // zeroed
    int64 length, part_length;
    Divisor outputs;
    Kept kept;
    Reduced reduced;
};

// count_nonzero along some axes.
//
// Launch: LANES threads (1 or 32) for each output and each part of the reduced axes.
template <typename Kept, typename Reduced, int LANES>
__global__ void __launch_bounds__(THREADS) count_axes(const CountAxesArgs<Kept, Reduced> p) {
    int64 part = global_thread() / LANES;
    const int64 output = p.outputs.split(part);
    const int64 begin = part * p.part_length, end = smaller(begin + p.part_length, p.length);
    const typename Kept::Type* const base = p.base + p.kept.offset(output);
    int64 found = 0;
#pragma unroll 8
    for (int64 i = begin + threadIdx.x % LANES; i < end; i += LANES) found += convert<bool>(p.reduced.at(base, i));
    if (LANES > 1) found = sum_warp(found);
    if (threadIdx.x % LANES == 0 && found > 0) atomicAdd(p.counts + output, uint64(found));
}

// ---- Actions ----------------------------------------------------------------------------------

// What an action works on. Their meaning is the action's own.
struct Targets {
    void* out;
    void* first;
    void* second;
    int64 total;  // how many elements are selected
};

// A selected element.
struct Pick {
    int64 rank, index;
    int gap;  // to the next one in its tile; 0 for the last
    bool leads_tile;
};

// Writes coordinates: out is [RANK, total] if BY_AXIS, else [total, RANK].
template <int RANK, bool BY_AXIS>
struct Coordinates {
    static constexpr bool IS_WIDE = false;
    Divisor sizes[RANK];

    INLINE void act(const Targets& to, const void*, Pick pick) const {
#pragma unroll
        for (int a = RANK - 1; a >= 0; --a)
            static_cast<int64*>(to.out)[BY_AXIS ? a * to.total + pick.rank : pick.rank * RANK + a] =
                a > 0 ? sizes[a].split(pick.index) : pick.index;
    }
};

// out[rank] = first[index] if TAKES, else out[index] = first[rank]
template <typename X, bool TAKES>
struct Move {
    using T = typename X::Type;
    static constexpr bool IS_WIDE = false;
    X x;

    INLINE void act(const Targets& to, const void*, Pick pick) const {
        const int64 from = TAKES ? pick.index : pick.rank, into = TAKES ? pick.rank : pick.index;
        static_cast<T*>(to.out)[into] = x.at(static_cast<const T*>(to.first), from);
    }
};

// out[layer, rank, :] = first[layer, index, :], in runs of N.
template <typename X, int N>
struct TakeSlices {
    using T = typename X::Type;
    static constexpr bool IS_WIDE = true;
    int64 layers, length;
    Divisor runs;  // in one slice
    X x;

    INLINE void act(const Targets& to, int64 layer, int64 rank, int64 index, int64 run) const {
        const int64 from = (layer * length + index) * runs.value + run;
        const int64 into = (layer * to.total + rank) * runs.value + run;
        const Run<T, N> items = x.template load<N>(static_cast<const T*>(to.first), from * N);
        store_aligned(static_cast<T*>(to.out) + into * N, items);
    }
};

// out[rank] = the run's value. The other two are zeroed, or null if they are not wanted:
// `first` gets a 1 where a later run starts, and `second` each run's length.
template <typename X>
struct Runs {
    using T = typename X::Type;
    static constexpr bool IS_WIDE = false;
    int64 count;
    X x;

    INLINE void act(const Targets& to, const void* base, Pick pick) const {
        const int64 rank = pick.rank, index = pick.index;
        static_cast<T*>(to.out)[rank] = x.at(static_cast<const T*>(base), index);
        if (to.first && rank > 0) static_cast<int64*>(to.first)[index] = 1;
        if (uint64* const lengths = static_cast<uint64*>(to.second)) {
            // A run that leaves its tile gets its start from this block and its end from another.
            if (pick.gap > 0)
                lengths[rank] = pick.gap;
            else
                atomicAdd(lengths + rank, uint64(rank == to.total - 1 ? count - index : -index));
            if (pick.leads_tile && rank > 0) atomicAdd(lengths + rank - 1, uint64(index));
        }
    }
};

template <typename Selector, typename Action>
struct ActArgs {
    const typename Selector::Type* base;
    const int64* counts;
    Targets targets;
    int64 count, span, sharers;
    Selector selector;
    Action action;
};

// Each tile's selected places are packed into shared memory first, so that neighbouring threads
// act on neighbouring ranks.
//
// Launch:  `sharers` blocks for each span. There are several only for a wide action, whose copying they share.
// Assumes: `counts` comes from count_spans on the same data. If the data has changed since,
//          the result is wrong but no rank reaches `total`.
template <typename Selector, typename Action>
__global__ void __launch_bounds__(THREADS) act_on_selected(const ActArgs<Selector, Action> p) {
    __shared__ uint16 places[TILE];
    __shared__ int warp_counts[WARPS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const uint32 sharers = Action::IS_WIDE ? uint32(p.sharers) : 1, span = blockIdx.x / sharers;
    if (p.counts[span] == 0) return;
    const int64 begin = span * p.span, end = smaller(begin + p.span, p.count);

    int64 rank = 0;
    for (uint32 s = threadIdx.x; s < span; s += THREADS) rank += p.counts[s];
    rank = sum_block(rank);

    for (int64 first = begin; first < end; first += TILE) {
        uint32 flags = read_flags(p.selector, p.base, first, end);
        int through = __popc(flags);
#pragma unroll
        for (int step = 1; step < 32; step *= 2) {
            const int earlier = __shfl_up_sync(ALL_LANES, through, step);
            if (lane >= step) through += earlier;
        }
        if (lane == 31) warp_counts[warp] = through;
        __syncthreads();  // also: the last tile's places have been read
        int slot = through - __popc(flags), found = 0;
#pragma unroll
        for (int w = 0; w < WARPS; ++w) {
            if (w < warp) slot += warp_counts[w];
            found += warp_counts[w];
        }
        for (; flags; flags &= flags - 1) places[slot++] = uint16(32 * threadIdx.x + __ffs(flags) - 1);
        __syncthreads();  // also: warp_counts has been read
        found = int(smaller<int64>(found, p.targets.total - rank));

        if constexpr (Action::IS_WIDE) {
            const int64 work = p.action.layers * found * p.action.runs.value;
            for (int64 item = blockIdx.x % sharers * THREADS + threadIdx.x; item < work; item += sharers * THREADS) {
                int64 slice = item;
                const int64 run = p.action.runs.split(slice);
                const int64 layer = slice < found ? 0 : slice / found, j = slice - layer * found;
                p.action.act(p.targets, layer, rank + j, first + places[j], run);
            }
        } else {
            for (int j = threadIdx.x; j < found; j += THREADS) {
                const int gap = j + 1 < found ? places[j + 1] - places[j] : 0;
                p.action.act(p.targets, p.base, Pick{rank + j, first + places[j], gap, j == 0});
            }
        }
        rank += found;
    }
}
