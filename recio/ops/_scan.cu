// Inclusive scans. An element is cast to the output's type and then accumulated in Op::Type.
// The order of the operations depends only on the shape, so float results repeat exactly.
#include "_core/_layout.cuh"

template <typename T>
struct Sum {
    using Type = T;
    static INLINE T identity() { return is_float<T> ? T(-0.0) : T(0); }
    static INLINE T apply(T a, T b) {
        if constexpr (is_float<T>)
            return a + b;
        else
            return T(uint64(a) + uint64(b));
    }
};

template <typename T>
struct Product {
    using Type = T;
    static INLINE T identity() { return T(1); }
    static INLINE T apply(T a, T b) {
        if constexpr (is_float<T>)
            return a * b;
        else
            return T(uint64(a) * uint64(b));
    }
};

template <typename T>
INLINE T highest() {
    if constexpr (is_float<T>)
        return bit_cast<double>(0x7ffULL << 52);
    else
        return T(~0ULL >> (64 - 8 * sizeof(T) + is_signed<T>));
}

// As in NumPy, a NaN wins against everything.
template <typename T>
struct Max {
    using Type = T;
    static INLINE T identity() {
        if constexpr (is_float<T>)
            return -highest<T>();
        else
            return ~highest<T>();
    }
    static INLINE T apply(T a, T b) { return a > b || a != a ? a : b; }
};

template <typename T>
struct Min {
    using Type = T;
    static INLINE T identity() { return highest<T>(); }
    static INLINE T apply(T a, T b) { return a < b || a != a ? a : b; }
};

// Combines the lanes that are a multiple of STEP apart.
template <typename Op, int STEP = 1>
INLINE typename Op::Type reduce_warp(typename Op::Type value) {
#pragma unroll
    for (int d = STEP; d < 32; d *= 2) value = Op::apply(value, __shfl_xor_sync(ALL_LANES, value, d));
    return value;
}

// ---- Along the last axis, or flat -------------------------------------------------------------

enum State : uint32 { EMPTY, TOTAL, PREFIX };

// A value that one block leaves for others. Each half carries the state, so it takes no fence:
// a reader that sees two different states has met a write under way, and tries again.
struct Slot {
    volatile uint64 low, high;

    template <typename T>
    INLINE void publish(State state, T value) {
        const auto halves = bit_cast<Run<uint32, sizeof(T) / 4>>(value);
        low = uint64(halves[0]) << 32 | state;
        if constexpr (sizeof(T) > 4) high = uint64(halves[1]) << 32 | state;
    }
    template <typename T>
    INLINE State read(T& value) const {
        const uint64 first = low, second = sizeof(T) > 4 ? uint64(high) : first;
        if constexpr (sizeof(T) > 4)
            value = bit_cast<T>(first >> 32 | second >> 32 << 32);
        else
            value = T(first >> 32);
        return uint32(first) == uint32(second) ? State(uint32(first)) : EMPTY;
    }
};

// The running value at the end of group `group - 1`, leaving out groups that end before `row_start`.
// It folds from the nearest finished group forwards, so timing cannot change the order of operations.
template <typename Op>
INLINE typename Op::Type groups_before(const Slot* groups, int64 group, int64 group_size, int64 row_start) {
    const int64 mine = group - 1 - threadIdx.x % 32;
    State state = (mine + 1) * group_size > row_start ? EMPTY : PREFIX;
    typename Op::Type value = Op::identity();
    int nearest;
    for (;;) {
        if (state != PREFIX) state = groups[mine].read(value);
        nearest = __ffs(__ballot_sync(ALL_LANES, state == PREFIX)) - 1;
        const uint32 missing = __ballot_sync(ALL_LANES, state == EMPTY);
        if (nearest >= 0 && (missing & ((1u << nearest) - 1)) == 0) break;
    }
    typename Op::Type result = __shfl_sync(ALL_LANES, value, nearest);
    for (int lane = nearest - 1; lane >= 0; --lane) result = Op::apply(result, __shfl_sync(ALL_LANES, value, lane));
    return result;
}

template <typename In, typename Out>
struct RowArgs {
    const typename In::Type* in_base;
    typename Out::Type* out_base;
    Slot* slots;  // zeroed: the ticket counter, a slot for each tile, then one for each group
    int64 count;
    Divisor row_length;
    In in;
    Out out;
};

// Scan rows that follow each other in index order, reading and writing each element once.
//
// A block holds a tile of THREADS * DEPTH * N elements in registers and publishes its total.
// 32 tiles make a group, whose last tile publishes the group's total and later its running value.
// A tile so waits for two hops, however many others are in flight. Tiles are handed out by ticket,
// so a block only waits for blocks that are already running.
//
// Tiles ignore row ends. A total covers only the row of its last element, and a partial result
// counts for an element only if it ends inside that element's row.
//
// Launch: a block for each tile. MANY_ROWS is false when there is one row.
// Writes: every element of `out`, once. It may be `in`.
template <typename Op, typename In, typename Out, bool MANY_ROWS, int N, int DEPTH>
__global__ void __launch_bounds__(THREADS) scan_rows(const RowArgs<In, Out> p) {
    using T = typename Op::Type;
    using Result = typename Out::Type;
    constexpr int CHUNK = 32 * N, SPAN = DEPTH * CHUNK, TILE = WARPS * SPAN;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const auto row_start = [&](int64 i) { return MANY_ROWS ? i - p.row_length.remainder(i) : 0; };
    const auto widen = [](typename In::Type value) { return convert<T>(convert<Result>(value)); };

    __shared__ uint32 ticket;
    __shared__ T warp_totals[WARPS], from_tiles, from_groups;
    if (threadIdx.x == 0) ticket = atomicAdd(reinterpret_cast<uint32*>(p.slots), 1u);
    __syncthreads();
    const int64 tile = ticket, tile_first = tile * TILE, warp_first = tile_first + warp * SPAN;
    const int64 first = warp_first + lane * N;
    const bool whole = tile_first + TILE <= p.count;

    Run<typename In::Type, N> runs[DEPTH];
    if (whole) {
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) runs[d] = p.in.template load<N>(p.in_base, first + d * CHUNK);
    } else {
#pragma unroll
        for (int e = 0; e < DEPTH * N; ++e)
            runs[e / N][e % N] = p.in.at(p.in_base, smaller(first + e / N * CHUNK + e % N, p.count - 1));
    }

    const int64 to_last_row = row_start(warp_first + SPAN - 1) - first;
    const int skipped = to_last_row < 0 ? 0 : int(to_last_row);
    T total = Op::identity();
#pragma unroll
    for (int e = 0; e < DEPTH * N; ++e)
        if (!MANY_ROWS || e / N * CHUNK + e % N >= skipped) total = Op::apply(total, widen(runs[e / N][e % N]));
    total = reduce_warp<Op>(total);
    if (lane == 0) warp_totals[warp] = total;
    __syncthreads();

    // Adds the tile's first `warps` warps to `value`, for the row that begins at `start`.
    const auto add_warps = [&](T value, int warps, int64 start) {
#pragma unroll
        for (int w = 0; w < WARPS; ++w)
            if (w < warps && tile_first + (w + 1) * SPAN > start) value = Op::apply(value, warp_totals[w]);
        return value;
    };
    Slot* const tiles = p.slots + 1;
    Slot* const groups = tiles + gridDim.x;
    const int64 group = tile / 32, last_row = row_start(tile_first + TILE - 1);
    const bool ends_group = tile % 32 == 31;
    if (warp == 0) {
        total = add_warps(Op::identity(), WARPS, last_row);
        if (lane == 0) tiles[tile].publish(TOTAL, total);
        const int64 other = group * 32 + lane;
        T before = Op::identity();
        if (other < tile && (other + 1) * TILE > row_start(tile_first))
            while (tiles[other].read(before) == EMPTY) {
            }
        before = reduce_warp<Op>(before);
        if (last_row < tile_first) total = Op::apply(before, total);
        if (lane == 0) from_tiles = before;
        if (lane == 0 && ends_group) groups[group].publish(TOTAL, total);
    } else if (warp == 1) {
        const T before = groups_before<Op>(groups, group, 32 * TILE, row_start(tile_first));
        if (lane == 0) from_groups = before;
    }
    __syncthreads();
    if (threadIdx.x == 0 && ends_group)
        groups[group].publish(PREFIX, last_row < group * 32 * TILE ? Op::apply(from_groups, total) : total);

    const int64 my_row = row_start(warp_first);
    T carry = add_warps(my_row < tile_first ? Op::apply(from_groups, from_tiles) : Op::identity(), warp, my_row);
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) {
        const int64 index = first + d * CHUNK;
        // reach[k]: how many elements of its row come before element k, counted up to CHUNK.
        int reach[N];
        int64 place = MANY_ROWS ? p.row_length.remainder(index) : CHUNK;
        T values[N];
#pragma unroll
        for (int k = 0; k < N; ++k) {
            reach[k] = int(smaller<int64>(place, CHUNK));
            if (MANY_ROWS && ++place == p.row_length.value) place = 0;
            values[k] = widen(runs[d][k]);
            if (k > 0 && reach[k] > 0) values[k] = Op::apply(values[k - 1], values[k]);
        }
        T running = values[N - 1];
#pragma unroll
        for (int step = 1; step < 32; step *= 2) {
            const T earlier = __shfl_up_sync(ALL_LANES, running, step);
            if (lane >= step && reach[N - 1] >= step * N) running = Op::apply(earlier, running);
        }
        if (reach[N - 1] >= (lane + 1) * N) running = Op::apply(carry, running);
        const T neighbour = __shfl_up_sync(ALL_LANES, running, 1);
        const T before = lane == 0 ? carry : neighbour;
        carry = __shfl_sync(ALL_LANES, running, 31);

        Run<Result, N> results;
#pragma unroll
        for (int k = 0; k < N; ++k)
            results[k] = convert<Result>(reach[k] > k ? Op::apply(before, values[k]) : values[k]);
        if (whole) {
            p.out.store(p.out_base, index, results);
        } else {
#pragma unroll
            for (int k = 0; k < N; ++k)
                if (index + k < p.count) p.out_base[p.out.offset(index + k)] = results[k];
        }
    }
}

// ---- Along any other axis ---------------------------------------------------------------------

template <typename T, typename In, typename Out>
struct ColumnArgs {
    const typename In::Type* in_base;
    typename Out::Type* out_base;
    T* totals;  // [parts, columns]
    int64 rows, columns, part_rows, in_stride, out_stride;
    Divisor warps_per_part;
    In in;  // these two give the top of each column
    Out out;
};

// Scan columns, each cut into parts of `part_rows` rows.
//
// Launch: a warp takes one part of WIDTH neighbouring columns, 32 / WIDTH rows at a time.
// Writes: with ONLY_TOTALS, each part's total. Otherwise every element of `out`, which may be `in`,
//         starting each part but the first from the scanned total of the part before it.
template <typename Op, typename In, typename Out, int WIDTH, bool ONLY_TOTALS>
__global__ void __launch_bounds__(THREADS) scan_columns(const ColumnArgs<typename Op::Type, In, Out> p) {
    using T = typename Op::Type;
    using Result = typename Out::Type;
    constexpr int HEIGHT = 32 / WIDTH, DEPTH = 8;
    const int lane = threadIdx.x % 32;
    int64 part = global_thread() / 32;
    const int64 wanted = p.warps_per_part.split(part) * WIDTH + lane % WIDTH;
    const int64 column = smaller(wanted, p.columns - 1);
    const int64 begin = part * p.part_rows, end = smaller(begin + p.part_rows, p.rows);
    if (begin >= end) return;
    const typename In::Type* const in = p.in_base + p.in.offset(column);
    Result* const out = p.out_base + p.out.offset(column);

    T carry = ONLY_TOTALS || part == 0 ? Op::identity() : p.totals[(part - 1) * p.columns + column];
    for (int64 top = begin; top < end; top += DEPTH * HEIGHT) {
        const int64 row = top + lane / WIDTH;
        typename In::Type items[DEPTH];
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) items[d] = in[smaller(row + d * HEIGHT, end - 1) * p.in_stride];
#pragma unroll
        for (int d = 0; d < DEPTH; ++d) {
            const bool inside = row + d * HEIGHT < end;
            T value = inside ? convert<T>(convert<Result>(items[d])) : Op::identity();
            if constexpr (ONLY_TOTALS) {
                carry = Op::apply(carry, value);
            } else {
#pragma unroll
                for (int step = WIDTH; step < 32; step *= 2) {
                    const T above = __shfl_up_sync(ALL_LANES, value, step);
                    if (lane >= step) value = Op::apply(above, value);
                }
                value = Op::apply(carry, value);
                if (inside && wanted == column) out[(row + d * HEIGHT) * p.out_stride] = convert<Result>(value);
                carry = HEIGHT == 1 ? value : __shfl_sync(ALL_LANES, value, 32 - WIDTH + lane % WIDTH);
            }
        }
    }
    if constexpr (ONLY_TOTALS) {
        carry = reduce_warp<Op, WIDTH>(carry);
        if (lane < WIDTH && wanted == column) p.totals[part * p.columns + column] = carry;
    }
}
